"""Settings and configuration objects of real libraries, in scripts and in notebooks."""

import pytest
from fresh import Interpreter, Lab, cases
from kit import run

TORCH = "import torch\n$\nf = lambda row: torch.nn.functional.linear(W, W)\n"
TORCH += "W = torch.full((1, 1), 1 / 3, requires_grad=True)"
OMEGACONF = "from omegaconf import OmegaConf\nc = OmegaConf.create({})\nf = lambda row: c.data.n"
ABSL = """
from absl import flags
flags.DEFINE_integer("n", 1, ""), flags.DEFINE_integer("lr", 1, "")
flags.FLAGS(["main", "--{}=$"])
f = lambda row: flags.FLAGS.n
"""
EDITS = {
    "torch's gradient mode": (TORCH, "", "torch.set_grad_enabled(False)"),
    "torch's autocast": (TORCH, "torch.autocast('cpu').__enter__()", ""),
    "torch's default dtype": (
        "import torch\n$\nf = lambda row: torch.ones(1).dtype",
        "torch.set_default_dtype(torch.float16)",
        "",
    ),
    "a word for jieba": (
        "import jieba\njieba.setLogLevel(40)\nopen('words.txt', 'w').write('ab 9')\n"
        "jieba.set_dictionary('words.txt')\njieba.add_word('$')\n"
        "f = lambda row: jieba.lcut('今天天气', HMM=False)",
        "今天",
        "天气",
    ),
    "mpmath's precision": (
        "from mpmath import *\nmp.dps = $\nf = lambda r: str(sqrt(2))",
        "5",
        "9",
    ),
    "click's context": (
        "import click\ncontext = click.Context(click.Command('a')).__enter__()\n"
        "context.params['n'] = $\nf = lambda row: click.get_current_context().params['n']",
        "1",
        "2",
    ),
    "an interpolation": (OMEGACONF.format("{'data': {'n': '\\x24{m}'}, 'm': $}"), "1", "2"),
    "a flag": (ABSL.format("n"), "1", "2"),
}
SWEEPS = {
    "OmegaConf": (OMEGACONF.format("{'data': {'n': 1, 'lr': $}}"), "1", "2"),
    "absl": (ABSL.format("lr"), "1", "2"),
    "a module that the function does not use": (
        "import torch\n$\nf = lambda row: 1",
        "",
        "torch.set_grad_enabled(False)",
    ),
}


@pytest.fixture(scope="module")
def interpreters():
    pair = [Interpreter(seed, preload=["torch"]) for seed in (1, 2)]
    yield pair
    for interpreter in pair:
        interpreter.close()


@pytest.fixture
def lab(interpreters, tmp_path):
    return Lab(interpreters, tmp_path)


@cases(EDITS)
def test_a_setting_counts_and_is_sent(lab, case):
    lab.check_edit(*case)


@cases(SWEEPS)
def test_a_sweep_is_a_hit(lab, case):
    lab.check_harmless(*case)


def test_earlier_cells_of_a_notebook_count(tmp_path):
    days, doubts = run(
        """
        import warnings
        from IPython.core.interactiveshell import InteractiveShell
        shell, data, days = InteractiveShell.instance(), on_disk(1), []
        shell.push({"data": data, "days": days})
        LAST = "days.append(data.map(lambda row: {'d': calendar.weekheader(2)[:2]})[0]['d']);"
        doubts = []
        for cell in ("import calendar", "day = 6", "calendar.setfirstweekday(day)", "day = 2"):
            with warnings.catch_warnings(record=True, action="always") as caught:
                for source in (cell, LAST):
                    shell.run_cell(source, store_history=True).raise_error()
            doubts.append(sum("setfirstweekday" in str(each.message) for each in caught))
        print(json.dumps([days, doubts]))
        """,
        IPYTHONDIR=str(tmp_path),
    )
    assert (days, doubts) == (["Mo", "Mo", "Su", "Su"], [0, 0, 0, 1])
