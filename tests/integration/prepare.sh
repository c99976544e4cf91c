#!/usr/bin/env bash
# Installs what the integration tests need beyond PyPI. The argument is the environment's Python.
set -euo pipefail
python=$1

if [ ! -e /usr/share/dictd/gcide.dict.dz ] || ! command -v espeak-ng >/dev/null; then
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "Install the packages dict-gcide and espeak-ng, then run this again." >&2
    exit 1
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq dict-gcide espeak-ng
fi

# spaCy's models are not on PyPI.
if ! "$python" -c 'import importlib.util as u; exit(not u.find_spec("en_core_web_sm"))'; then
  if command -v micromamba >/dev/null; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    micromamba create -q -y -p "$scratch/model" -c conda-forge --no-deps spacy-model-en_core_web_sm
    site=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    find "$scratch/model" -type d -name 'en_core_web_sm*' -prune -exec cp -r {} "$site" \;
  else
    "$python" -m spacy download en_core_web_sm
  fi
fi

# An S3 server, for the tests of the remote cache. tests/s3_server.py looks for it here.
server=$("$python" -c 'import sys; print(sys.prefix)')/seaweedfs
if [ ! -x "$server/bin/weed" ] && ! command -v weed >/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, or put SeaweedFS's weed on the PATH, then run this again." >&2
    exit 1
  fi
  micromamba create -q -y -p "$server" -c conda-forge seaweedfs
fi
