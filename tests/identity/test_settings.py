"""What a script sets on a library counts, and holds in a worker, though no function names it."""

import gc
import weakref

import numpy as np
import pytest
from fresh import cases
from kit import run

from maponce._identity import identify

LIBRARY = """
# file: site-packages/shout/__init__.py
import contextlib
from shout.core import Style
MARK, TAILS, _voices, style = "", [], ["soft"], Style()
ENDS, KINDS = {"a": 0, "aa": 0}, []
def say(text):
    return text, MARK, TAILS, _voices[-1], style.size, Style.font, ENDS, KINDS, _hidden[0].size
_hidden = [Style()]
def get_hidden(): return _hidden[0]
class Kind:
    def __init_subclass__(cls): register(cls.word)
register = KINDS.append
def set_voice(voice): _voices.__iadd__([voice])
def add_voice(voice): _voices.__iadd__([voice])
def prefer(voice): _remember(voice)
def _remember(voice): _voices.append(voice)
def current(): return style
def report(text): return len(text)
@contextlib.contextmanager
def voiced(voice):
    _voices.append(voice)
    yield
    _voices.pop()
# file: site-packages/shout/core.py
class Style:
    font = "plain"
    def __init__(self): self.size = 1
# file: site-packages/shout-1.0.dist-info/METADATA
Name: shout
Version: 1.0
# file: site-packages/shout-1.0.dist-info/RECORD
shout/__init__.py,,
shout/core.py,,
"""
HEAD = 'import sys\nsys.path.append("site-packages")\nimport shout\n'
SAY = '\ndef f(row): return shout.say(row["text"])\n'


def script(statements, other_files=""):
    return HEAD + statements + SAY + other_files + LIBRARY


ASSIGNMENTS = {
    "a module's attribute": ("shout.MARK = '$'", "!", "?"),
    "a new assignment": ("$", "", "shout.MARK = '!'"),
    "a class's attribute": ("from shout.core import Style\nStyle.font = '$'", "a", "b"),
    "an object's attribute": ("shout.style.size = $", "2", "3"),
    "an alias": ("mine = shout.current()\nmine.size = $", "2", "3"),
    "setattr": ("setattr(shout, 'MARK', '$')", "!", "?"),
    "a list in place": ("shout.TAILS.append($)", "1", "2"),
    "setattr by a variable": (
        "for k, v in {'size': $}.items(): setattr(shout.style, k, v)",
        "2",
        "3",
    ),
    "a mock": ("from unittest import mock\nmock.patch('shout.MARK', '$').start()", "!", "?"),
    "a list by an alias": ("mine = shout.TAILS\nmine.append($)", "1", "2"),
    "a list that is added to": ("from shout import TAILS\nTAILS += [$]", "1", "2"),
    "a deletion": ("del shout.ENDS['a' * $]", "1", "2"),
    "in a branch": ("if $: shout.MARK = '!'", "len('a')", "len('')"),
    "in a helper": ("def tune(mark): shout.MARK = mark\n[tune('$')]", "!", "?"),
}
MODES = {
    "decimal": (
        "import decimal\ndecimal.getcontext().prec = $\nf = lambda row: 1 / decimal.Decimal(3)",
        "3",
        "4",
    ),
    "numpy's print options": (
        "import numpy as np\nnp.set_printoptions($)\nf = lambda row: str(np.ones(1) / 3)",
        "2",
        "3",
    ),
    "pandas' options": (
        "import pandas as pd\npd.set_option('display.precision', $)\n"
        "f = lambda row: str(pd.Series([1 / 3]))",
        "2",
        "3",
    ),
    "the time zone": (
        "import datetime, os, time\nos.environ['TZ'] = '$'\ntime.tzset()\n"
        "f = lambda row: datetime.datetime.fromtimestamp(0).hour",
        "JST-9",
        "CET-1",
    ),
    "the logging level": (
        "import logging\nlogging.basicConfig(level=$)\n"
        "f = lambda row: logging.getLogger('a').isEnabledFor(20)",
        "20",
        "40",
    ),
}
CALLS = {
    "known by its name": ("shout.set_voice('$')", "a", "b"),
    "known by its code": ("shout.prefer('$')", "a", "b"),
    "with a variable": ("VOICE = '$'\nshout.prefer(VOICE)", "a", "b"),
    "a registered subclass": ("class Mine(shout.Kind): word = '$'", "a", "b"),
    "on what a getter gives": ("mine = shout.get_hidden()\nmine.size = $", "2", "3"),
    "whose result is kept": ("old = shout.set_voice('$')", "a", "b"),
    "in a constructor": ("class Job:\n    def __init__(_): shout.prefer('$')\nj = Job()", "a", "b"),
    "in a method": ("class Job:\n    def go(_): shout.prefer('$')\nj = Job()\nj.go()", "a", "b"),
    "in a helper": ("def tune(): shout.prefer('$')\ntune()", "a", "b"),
}
HARMLESS = {
    "a call that changes nothing": ("shout.report('$')", "a", "b"),
    "a function that is never called": ("def tune(): shout.prefer('$')", "a", "b"),
    "a block that is over": ("with shout.voiced('$'): pass", "a", "b"),
    "another library": ("import numpy\nnumpy.set_printoptions($)", "2", "3"),
    "a base's constructor": (
        "class Mine(shout.Style): pass\nshout.Style.__init__(Mine(*'$'[1:]))",
        "a",
        "b",
    ),
    "logging": ("import logging\nlogging.basicConfig(level=$)", "10", "20"),
}


@cases(ASSIGNMENTS)
def test_an_assignment_counts_and_is_sent(lab, case):
    lab.check_edit(script(case[0]), *case[1:])


def test_an_assignment_in_another_module_counts_and_is_sent(lab):
    other = "# file: tuning.py\nimport shout\nshout.MARK = '$'"
    lab.check_edit(script("import tuning", other), "!", "?")


@cases(MODES)
def test_a_mode_counts_and_is_sent(lab, case):
    lab.check_edit(*case)


@cases(CALLS)
def test_a_set_up_call_counts_by_its_arguments(lab, case):
    before, after = (lab.run(script(case[0].replace("$", each))) for each in case[1:])
    assert before.rows != after.rows
    assert before.digest != after.digest
    assert before.doubts == []


def test_a_codec_counts_for_code_that_names_no_module(lab):
    template = """import codecs
codecs.register_error("mine", lambda error: ("$", error.end))
f = lambda row: "\\xe9".encode("ascii", "mine")"""
    before, after = (lab.run(template.replace("$", each)) for each in "?!")
    assert before.rows != after.rows
    assert before.digest != after.digest


@cases(HARMLESS)
def test_what_no_row_depends_on_does_not_count(lab, case):
    lab.check_harmless(script(case[0]), *case[1:])


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("for voice in 'ab': shout.prefer(voice)", "prefer"),
        ("[shout.add_voice(voice) for voice in 'ab']", "add_voice"),
        ("list(map(lambda voice: shout.set_voice(voice), 'ab'))", "set_voice"),
        ("def tune(): shout.set_voice('a')\n(lambda g: g())(tune)", "set_voice"),
        ("def tune(): shout.set_voice('a')\ntune(); tune()", "set_voice"),
        ("class Job:\n def go(_): shout.set_voice('a')\nJob().go()", "set_voice"),
        ("choose = lambda: 'a'; shout.prefer(choose())", "prefer"),
        ("shout.current().size = 2", "current"),
    ],
)
def test_a_call_that_cannot_be_followed_is_named_with_its_line(lab, statement, name):
    (doubt,) = lab.run(script(statement)).doubts
    line = 5 if statement.startswith("class") else 4
    assert f"shout.{name}() (main.py, line {line})" in doubt
    assert "setup=" in doubt
    ignoring = f"import maponce\nf = maponce.transform(ignore=['{name}'])(f)"
    assert lab.run(script(statement, ignoring)).doubts == []


def test_the_advice_to_use_setup_works(lab):
    moved = "import maponce\ndef tune():\n    for voice in '$': shout.prefer(voice)\n"
    original, _ = lab.check_edit(script(moved + "@maponce.transform(setup=tune)"), "ab", "ac")
    assert original.doubts == []


def test_a_block_around_the_map_counts(lab):
    blocks = """
from maponce._identity import identify
def g(row): return shout.say(row["text"])
def inside(voice):
    with shout.voiced(voice):
        try:
            return identify(g, {}).digest
        except OSError:
            pass
found = [identify(g, {}).digest, inside("a"), inside("a"), inside("b"), identify(g, {}).digest]
assert [found.index(each) for each in found] == [0, 1, 1, 3, 0], found
"""
    assert lab.run(script(blocks)).failure is None


def test_a_call_in_the_same_branch_as_the_map_is_in_no_doubt(lab):
    branches = """
from maponce._identity import identify
def g(row): return shout.say(row["text"])
def main(wanted):
    if wanted:
        shout.prefer("a")
        inside = identify(g, {}).doubts()
    return len(inside), len(identify(g, {}).doubts())
found = main(True)
assert found == (0, 1), found
"""
    assert lab.run(script(branches)).failure is None


def test_a_loop_over_maps_is_in_doubt_only_if_its_calls_add_up(lab):
    loops = """
from maponce._identity import identify
def g(row): return shout.say(row["text"])
found = []
for voice in "ab":
    shout.$(voice)
    found.append(identify(g, {}))
assert found[0].digest != found[1].digest
assert len(found[1].doubts()) == DOUBTS
"""
    for call, doubts in [("set_voice", "0"), ("add_voice", "1")]:
        assert lab.run(script(loops.replace("$", call).replace("DOUBTS", doubts))).failure is None


def test_rows_from_workers_without_the_set_up_are_said_so_and_filed_apart():
    rows, warned = run(
        """
        import calendar, multiprocessing, warnings
        calendar.setfirstweekday(6)
        multiprocessing.set_start_method("spawn")
        def f(row): return {"day": calendar.weekheader(2)[:2]}
        with warnings.catch_warnings(record=True) as caught:
            rows = [on_disk(1).map(f, num_proc=n)[0]["day"] for n in (1, None)]
        print(json.dumps([rows, [str(each.message) for each in caught]]))
        """
    )
    assert rows == ["Mo", "Su"]
    assert ["calendar.setfirstweekday() (job.py, line 6)" in each for each in warned] == [True]


def test_reading_the_caller_s_variables_keeps_none_alive():
    def main():
        model = np.ones(1)
        alive = weakref.ref(model)
        identify(lambda row: np.sqrt(row), {})
        del model
        gc.collect()
        return alive()

    assert main() is None
