"""What counts as a function's own randomness, and which draws are only back-off jitter."""

import pytest

IMPORTS = """
import datetime, logging, os, random, secrets, time, uuid
import numpy as np
from random import choice as pick
from time import perf_counter
log, entropy, DRAWS = logging.getLogger(), random.SystemRandom(), [random.random]
def f(row):
    """
OWN = {
    "return random.random()": "random",
    "return pick([1, 2])": "random",
    "return DRAWS[0]()": "random",
    "return [random.random() for _ in 'ab']": "random",
    "words = list('abc'); random.shuffle(words); return words": "random",
    "wait = random.uniform(0, 1e-9); time.sleep(wait); return wait": "random",
    "import numpy; return numpy.random.rand()": "numpy.random",
    "return np.random.default_rng().normal()": None,
    "return entropy.choice('ab')": None,
    "return os.urandom(1)": None,
    "return secrets.token_hex()": None,
    "return uuid.uuid4()": None,
    "import uuid; return uuid.uuid4()": None,
    "return time.time()": None,
    "return perf_counter() > 5": None,
    "return datetime.datetime.now()": None,
    "return datetime.date.today().year": None,
}
HARMLESS = [
    "time.sleep(0); return os.getpid()",
    "return uuid.uuid5(uuid.NAMESPACE_URL, row['text'])",
    "return datetime.date(2000, 1, row['n'])",
    "time.sleep(min(1e-9, 2 ** row['n'] + random.random()))",
    "wait = random.uniform(0, 1e-9); log.debug(f'waiting {wait:.1f}'); time.sleep(wait)",
    "began = perf_counter(); log.debug('took %f', perf_counter() - began)",
]
LIBRARY = """
import sys; sys.path.insert(0, 'site-packages')
import api, noise
def f(row): return $
# file: site-packages/api/__init__.py
from api.timing import pause_before_retry
def ask(): return pause_before_retry() * 0
# file: site-packages/api/timing.py
from random import random
def pause_before_retry(): return random()
# file: site-packages/noise.py
import random
def typo(): return random.choice('ab')
# file: site-packages/api-1.dist-info/METADATA
Name: api
Version: 1
# file: site-packages/api-1.dist-info/RECORD
api/__init__.py,,
noise.py,,
"""


@pytest.mark.parametrize(("body", "drew"), OWN.items())
def test_own_draws_and_clocks(lab, body, drew):
    first, second = lab.run(IMPORTS + body), lab.second.run(lab.project(IMPORTS + body))
    assert (first.random, first.drew_random, first.changed) == (True, drew, ())
    assert first.digest == second.digest


@pytest.mark.parametrize("body", HARMLESS)
def test_what_only_sets_a_wait_or_is_logged_does_not_count(lab, body):
    seen = lab.run(IMPORTS + body)
    assert (seen.random, seen.drew_random) == (False, None)


@pytest.mark.parametrize(
    ("call", "drew"),
    [("api.ask()", None), ("noise.typo()", "random"), ("api.ask(), noise.typo()", "random")],
)
def test_a_library_draws_unless_it_only_backs_off(lab, call, drew):
    seen = lab.run(LIBRARY.replace("$", call))
    assert (seen.random, seen.drew_random) == (False, drew)
