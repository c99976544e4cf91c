PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
VENV ?= .venv
# The heavy libraries get an environment of their own, so `make test` shows that none is needed.
FULL_VENV ?= $(VENV)-full
PIP = -m pip install --quiet --disable-pip-version-check
# pip backtracks for many minutes to match boto3 with the botocore that s3fs needs.
FULL_INSTALL = $(FULL_VENV)/bin/python -m uv pip install --quiet --compile-bytecode
# An editable install is not compiled, and where Python may not write bytecode, each of the tests'
# many processes would spend a second on it.
COMPILE = -m compileall -q src
EXTENSION = setup.py $(wildcard src/maponce/_arrow/codec/c/*)

.PHONY: help demo test test-plain test-switch lint test-integration test-oldest test-newest stress sanitize bench dist clean

help: ## List the targets
	@grep -E '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 20

demo: $(VENV)/.core ## Tokenise and pack real text: cold, hit, append, shuffle, edits (FILES=... for your own)
	$(VENV)/bin/python docs/examples/demo.py $(FILES)

test: $(VENV)/.test ## Run the tests that need no torch
	$(VENV)/bin/pytest -q -n auto --maxprocesses 4

test-plain: $(VENV)/.test ## Run the tests of converting, mapping and reading on the Python codec
	MAPONCE_CODEC=plain $(VENV)/bin/pytest -q -n auto --maxprocesses 4 \
		--ignore tests/arrow/codec tests/arrow tests/engine/worker tests/view

test-switch: $(VENV)/.test ## Run the tests of the switch on datasets 3.6 and 4
	$(VENV)/bin/python $(PIP) httpx requests  # which those versions import
	for version in 3.6.0 4.8.5; do \
		$(VENV)/bin/python $(PIP) --no-deps --upgrade --target $(VENV)/datasets-$$version datasets==$$version && \
		PYTHONPATH=$(abspath $(VENV))/datasets-$$version $(VENV)/bin/pytest -q tests/switch/test_calls.py || exit; \
	done

lint: $(VENV)/.test ## Run ruff on all code and mypy on the source
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy --strict src

test-integration: $(FULL_VENV)/.integration ## Test with torch, transformers, TRL, spaCy, tiktoken and Ray
	$(FULL_VENV)/bin/pytest -q -n 2 --dist loadfile tests/integration

test-oldest: ## Run the tests on the lowest versions that pyproject.toml allows (Python 3.11 or 3.12)
	$(PYTHON) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/python $(PIP) -e '.[test]' $$($(PYTHON) tests/oldest.py)
	$(VENV)-oldest/bin/pytest -q -n auto --maxprocesses 4

test-newest: ## Test fingerprints on the newest Python that they support (NEWEST_PYTHON=... to name it)
	$(NEWEST_PYTHON) -m venv $(VENV)-newest
	$(VENV)-newest/bin/python $(PIP) -e '.[audio,image]' hypothesis pandas polars pydantic pytest-xdist
	$(VENV)-newest/bin/python $(COMPILE)
	$(VENV)-newest/bin/pytest -q -n auto --maxprocesses 4 tests/identity tests/observe tests/shipping

stress: sanitize ## Run `sanitize`, the property tests at length, and 200 random kills
	HYPOTHESIS_PROFILE=long $(VENV)/bin/pytest -q -n auto tests/arrow tests/engine/reuse/test_history.py tests/engine/worker
	$(VENV)/bin/pytest -q -s tests/stress

# Python and Arrow must take each block from malloc, or the sanitizer cannot see where it ends.
sanitize: $(VENV)/.test ## Test and fuzz the C extension under AddressSanitizer (needs gcc on Linux)
	rm -rf $(VENV)-asan
	CC=gcc CFLAGS='-g -fsanitize=address,undefined -fno-sanitize-recover=all' \
		$(VENV)/bin/python $(PIP) --no-deps --target $(VENV)-asan .
	grep -q __asan_report $(VENV)-asan/maponce/_arrow/codec/_extension.*.so
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system \
		PYTHONPATH=$(abspath $(VENV)-asan) \
		$(VENV)/bin/python -m pytest -q -s tests/arrow/codec tests/stress/test_extension.py

bench: $(FULL_VENV)/.bench ## Time maponce beside its peers, and rewrite the tables and the chart in docs/
	$(FULL_VENV)/bin/python benchmarks/peers.py --write-docs
	$(FULL_VENV)/bin/python benchmarks/kinds.py --write-docs
	$(FULL_VENV)/bin/python benchmarks/switch.py --write-docs
	$(FULL_VENV)/bin/python benchmarks/scale.py --write-docs
	$(FULL_VENV)/bin/python benchmarks/remote.py --write-docs
	$(FULL_VENV)/bin/python benchmarks/long_tail.py --write-docs
	$(FULL_VENV)/bin/python benchmarks/ray_scaling.py

dist: $(VENV)/.test ## Build a wheel and an sdist in dist/
	$(VENV)/bin/python -m build

clean: ## Remove the environments and what was built
	rm -rf $(VENV) $(FULL_VENV) $(VENV)-oldest $(VENV)-newest* $(VENV)-asan build dist src/maponce/_arrow/codec/*.so

$(VENV)/.core: pyproject.toml $(EXTENSION)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python $(PIP) -e .
	$(VENV)/bin/python $(COMPILE)
	touch $@

$(VENV)/.test: $(VENV)/.core
	$(VENV)/bin/python $(PIP) -e '.[test,dev]'
	touch $@

# torch comes first, so that no other package picks its version.
$(FULL_VENV)/.integration: pyproject.toml $(EXTENSION) tests/integration/prepare.sh
	$(PYTHON) -m venv $(FULL_VENV)
	$(FULL_VENV)/bin/python $(PIP) torch==2.13.0 uv
	$(FULL_INSTALL) -e '.[integration]'
	$(FULL_VENV)/bin/python $(COMPILE)
	bash tests/integration/prepare.sh $(FULL_VENV)/bin/python
	touch $@

$(FULL_VENV)/.bench: $(FULL_VENV)/.integration
	$(FULL_INSTALL) -e '.[bench]'
	touch $@
