import pytest

pytest.register_assert_rewrite("identity.fresh")
from identity.fresh import Interpreter, Lab  # noqa: E402


@pytest.fixture(scope="session")
def interpreters():
    pair = [Interpreter(seed, preload=["numpy.random", "pandas"]) for seed in (1, 2)]
    yield pair
    for interpreter in pair:
        interpreter.close()


@pytest.fixture
def lab(interpreters, tmp_path):
    return Lab(interpreters, tmp_path)
