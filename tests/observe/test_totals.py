"""A total that is only added to is neither state nor a part of the fingerprint."""

import pytest

from maponce import Dataset
from maponce._identity import identify
from maponce._observe import Observer
from maponce._observe.state import may_keep_state
from maponce.exceptions import StatefulWarning

PRELUDE = """
import collections, dataclasses, logging, threading
@dataclasses.dataclass
class Usage:
    tokens: int = 0
    def add(self, n): self.tokens += n
class Calls: count = 0
n, usage, calls, lock, log = 0, Usage(), Calls(), threading.Lock(), logging.getLogger()
table, nested, labels = {"in": 0, "out": 0.0}, {"a": {"in": 0}}, collections.Counter()
text, items = "", []
def f(row):
    global n, text, items
"""
TOTALS = [
    "n += row['n']",
    "n = n + len(str(row)) - 1",
    "table['in'] += row['n']; table['out'] -= 0.5",
    "table['in'] = table['in'] + 1",
    "table[row['n']] = table.get(row['n'], 0) + 1",
    "nested['a']['in'] += 1",
    "labels[row['n']] += 1",
    "usage.tokens += 1",
    "usage.tokens = usage.tokens + 1",
    "usage.add(row['n'])",
    "calls.count += 1",
    "with lock: n += 1",
    "n += 1; print(f'{n / 2:.1f} so far', flush=True)",
    "table['in'] += 1; log.info('%d', table['in'])",
]
STATE = [
    "n += 1; return n",
    "n += 1; return 1 if n > 2 else 0",
    "return (n := n + 1)",
    "n += 1; a, b = n, 0; print(b); return a",
    "n += 1; print(row.setdefault('id', n))",
    "table['in'] += 1; return table['in']",
    "table['in'] += 1; return dict(table)",
    "table['in'] += 1; row['n'] += table['in']",
    "table['in'] += 1; row[table['in']] = 1",
    "seen = table['in'] = table['in'] + 1; return seen",
    "labels[row['n']] += 1; return len(labels)",
    "usage.add(1); return usage.tokens",
    "usage.add(1); return repr(usage)",
    "calls.count += 1; return calls.count",
    "text += 'a'",
    "items += [1]",
]


def run(body):
    script = {"__name__": "__main__"}
    exec(f"{PRELUDE}    {body}", script)
    identity = identify(script["f"], {})
    with Observer(identity) as observer:
        script["f"]({"n": 1})
    is_same = identify(script["f"], {}).digest == identity.digest
    return bool(observer.report().changed), may_keep_state(identity), is_same


@pytest.mark.parametrize("body", TOTALS)
def test_a_total_is_not_state(body):
    assert run(body) == (False, False, True)


@pytest.mark.parametrize("body", STATE)
def test_what_may_reach_a_row_or_is_no_number_is_state(body):
    assert run(body) == (True, True, False)


@pytest.mark.parametrize("body", ["n += 1", "table['in'] += 1", "usage.add(1)", "calls.count += 1"])
def test_a_total_reaches_a_worker(lab, body):
    lab.check_edit(f"{PRELUDE}    {body}; return $", "1", "2")


def test_keys_count_where_a_handler_can_tell_them(lab):
    source = """
        known = {$: 0}
        def f(row):
            try: known[row['n']] += 0
            except KeyError: return 'unknown'
    """
    lab.check_edit(source, "1", "2")


@pytest.mark.filterwarnings("error::maponce.exceptions.StatefulWarning")
@pytest.mark.parametrize(
    ("adding", "reading", "name"),
    [
        ("n += 1", "n", "n"),
        ("labels[row['n']] += 1", "labels[row['n']]", "labels"),
        ("table['in'] += 1", "table['in']", "table"),
        ("table['in'] += 1", "dict(table)", "table"),
        ("usage.add(1)", "usage.tokens", "usage.tokens"),
        ("usage.add(1)", "repr(usage)", "usage.tokens"),
    ],
)
def test_a_map_that_reads_a_total_is_warned_if_stored_rows_left_it_short(adding, reading, name):
    script = {"__name__": "__main__"}
    exec(f"{PRELUDE}    {adding}; return {{'a': 1}}\ng = lambda row: {{'b': {reading}}}", script)
    data = Dataset.from_dict({"n": [1, 2]})
    data.map(script["f"]).map(script["g"])
    data.map(script["f"])
    with pytest.warns(StatefulWarning, match=f"uses {name}"):
        data.map(script["g"])
    data.map(script["f"], load_from_cache_file=False)
    data.map(script["g"])
