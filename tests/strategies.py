"""Generated columns, with the values that fast paths get wrong."""

import enum

import numpy as np
from hypothesis import strategies as st


class Text(str):
    pass


class Level(enum.IntEnum):
    LOW = 1


INTS = st.integers(-3, 300) | st.sampled_from([2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**63 - 1])
FLOATS = st.floats() | st.sampled_from([0.0, -0.0, 1.0, 2.5])
TEXTS = st.text(max_size=4) | st.sampled_from(["", "1", "null", '{"a": 1}', "é猫😀", "\0"])
AWKWARD = st.sampled_from(
    [True, False, None, 2**64, -(2**70), "\ud800", Text("sub"), Level.LOW, np.float64(0.5)]
)

LEAF_KINDS = st.sampled_from([INTS, FLOATS, TEXTS, st.booleans(), st.binary(max_size=3)])
# A strategy for strategies: each makes values of one Arrow type.
KINDS = st.recursive(
    LEAF_KINDS,
    lambda kinds: (
        kinds.map(lambda kind: st.lists(kind | st.none(), max_size=3))
        | kinds.map(lambda kind: st.lists(kind, max_size=8))
        | st.tuples(kinds, kinds).map(
            lambda pair: st.fixed_dictionaries({"a": pair[0] | st.none(), "b": pair[1]})
        )
    ),
    max_leaves=4,
)
UNIFORM_COLUMNS = KINDS.flatmap(
    lambda kind: st.lists(kind | st.none(), max_size=20) | st.lists(kind, max_size=20)
)

JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 300)
    | st.sampled_from([1.0, 2.5, 2**40, 2**64, "x", "1"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from("ab"), inner).map(
            lambda found: dict(sorted(found.items()))
        )
    ),
    max_leaves=4,
)


def cuts_of(draw, length):
    edges = sorted(draw(st.lists(st.integers(0, length), max_size=4)))
    return list(zip([0, *edges], [*edges, length], strict=True))
