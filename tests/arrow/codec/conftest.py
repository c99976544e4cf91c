import importlib

import pytest


@pytest.fixture(scope="module", params=["compiled", "plain"])
def codec(request):
    return importlib.import_module(f"maponce._arrow.codec.{request.param}")
