"""Generated functions and values: a change of behaviour is a miss, and reformatting is not."""

import copy
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maponce._identity import digest_of_value, identify
from maponce._identity.values import graph
from maponce.exceptions import UnhashableError

ATOMS = ["a", "b", "0", "1", "2", "K", "box.x", "box.y"]
OPERATORS = ["+", "-", "*", "//", "and", "or", "<", "==", "!="]
FORMS = ["( not {} )", "helper ( {} )", "sum ( i + {} for i in ( 1 , 2 ) )", "( lambda : {} ) ( )"]
FAMILIES = [ATOMS, OPERATORS, ["break", "continue", "pass"], ["ZeroDivisionError", "KeyError"]]
PRELUDE = "import types\nK, box = 3, types.SimpleNamespace(x=4, y=5)\ndef helper(n): return n + 1\n"

expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.builds("( {} {} {} )".format, inner, st.sampled_from(OPERATORS), inner),
        st.builds("( {} if {} else {} )".format, inner, inner, inner),
        st.builds(str.format, st.sampled_from(FORMS), inner),
    ),
    max_leaves=5,
)


def indented(header, lines):
    return [header, *(f"    {line}" for line in lines)]


def compound(blocks):
    return st.one_of(
        st.builds(
            lambda test, a, b: indented(f"if {test} :", a) + indented("else :", b),
            expressions,
            blocks,
            blocks,
        ),
        st.builds(
            lambda body, test, leave: indented(
                "for _ in ( 1 , 2 ) :", indented(f"if {test} :", [leave]) + body
            ),
            blocks,
            expressions,
            st.sampled_from(FAMILIES[2]),
        ),
        st.builds(
            lambda a, b: indented("try :", a) + indented("except ZeroDivisionError :", b),
            blocks,
            blocks,
        ),
        st.builds(lambda a, b: a + b, blocks, blocks),
    )


statements = st.builds(
    lambda start, value: [f"{start} {value}"],
    st.sampled_from(["a =", "b +=", "return"]),
    expressions,
)
programs = st.recursive(statements, compound, max_leaves=5).map(
    lambda body: "\n".join(indented("def f ( a , b ) :", [*body, "return a , b"]))
)


def define(source):
    namespace = {"__name__": "__main__"}
    exec(PRELUDE + source, namespace)
    return namespace["f"]


def behaviour(function):
    def outcome(arguments):
        try:
            return repr(function(*arguments))
        except Exception as error:
            return type(error)

    return [outcome(pair) for pair in itertools.product((0, 1, 7), repeat=2)]


@given(programs, st.data())
def test_a_mutation_that_changes_behaviour_changes_the_digest(source, data):
    head, _, body = source.partition("\n")
    words = body.split(" ")
    sites = [(at, family) for at, word in enumerate(words) for family in FAMILIES if word in family]
    original = define(source)
    digest, expected = identify(original, {}).digest, behaviour(original)
    for at, family in data.draw(st.lists(st.sampled_from(sites), min_size=1, max_size=4)):
        mutated = [*words[:at], data.draw(st.sampled_from(family)), *words[at + 1 :]]
        try:
            mutant = define(f"{head}\n{' '.join(mutated)}")
        except SyntaxError:
            continue
        assert behaviour(mutant) == expected or identify(mutant, {}).digest != digest


@given(programs, st.randoms(use_true_random=False))
def test_reformatting_keeps_the_digest(source, random):
    lines = []
    for line in source.splitlines():
        indent, depth, words = line[: -len(line.lstrip())], 0, []
        for word in line.split():
            depth += (word == "(") - (word == ")")
            words.append(word + ("\n" if depth and random.random() < 0.4 else " "))
        lines += ["# comment"] * random.randrange(2) + [indent + "".join(words)]
    assert identify(define("\n".join(lines)), {}).digest == identify(define(source), {}).digest


scalars = st.one_of(
    st.none(), st.booleans(), st.sampled_from([0, 1, 0.0, -0.0, 1.0, "", "1", b"1", 2**70])
)
values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(scalars, inner, max_size=3),
        st.sampled_from([bytearray(b"1"), range(1), frozenset([1]), {1}]),
    ),
    max_leaves=8,
)


@given(st.lists(values, min_size=2, max_size=8))
def test_values_hash_alike_exactly_when_they_read_alike(samples):
    samples += copy.deepcopy(samples)
    pairs = {(repr(value), digest_of_value(value)) for value in samples}
    assert len(pairs) == len(dict(pairs)) == len({digest for _, digest in pairs})


def unfold(node, depth):
    return (node[0], [unfold(child, depth - 1) for child in node[1:]] if depth else [])


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 4), st.integers(0, 4)), min_size=5, max_size=5
    ),
    st.data(),
)
def test_rewiring_a_cyclic_graph_changes_its_digest_if_it_can_be_seen(rows, data):
    nodes = [[label] for label, _, _ in rows]
    for node, (_, left, right) in zip(nodes, rows, strict=True):
        node += [nodes[left], nodes[right]]
    seen, digest = unfold(nodes[0], 6), digest_of_value(nodes[0])
    assert digest_of_value(copy.deepcopy(nodes[0])) == digest
    source, side, target = data.draw(
        st.tuples(st.integers(0, 4), st.integers(1, 2), st.integers(0, 4))
    )
    nodes[source][side] = nodes[target]
    assert unfold(nodes[0], 6) == seen or digest_of_value(nodes[0]) != digest


def test_a_chain_100_000_deep_counts_to_its_end():
    def chain(last):
        for _ in range(100_000):
            last = [last, len]
        return last

    assert digest_of_value(chain(1)) != digest_of_value(chain(2))


def test_sharing_is_not_unfolded():
    doubled = [1]
    for _ in range(200):
        doubled = [doubled, doubled]
    assert digest_of_value(doubled) != digest_of_value(doubled[0])


def test_a_large_vocabulary_counts_entry_by_entry():
    vocabulary = {f"w{n}": [n] for n in range(100_000)}
    before = digest_of_value(vocabulary)
    vocabulary["w99999"][0] = 0
    assert digest_of_value(vocabulary) != before


def test_a_runaway_walk_ends(monkeypatch):
    class Endless(list):
        def __reduce__(self):
            return list, ([Endless(), Endless()],)

    monkeypatch.setattr(graph, "MAX_DEPTH", 1000)
    with pytest.raises(UnhashableError, match="past the limit"):
        digest_of_value(Endless())
