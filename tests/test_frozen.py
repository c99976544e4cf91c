import pickle
from dataclasses import field, replace

from maponce._frozen import frozen


@frozen
class Point:
    x: int
    y: int = 0
    note: list = field(default_factory=list, compare=False, repr=False)


@frozen
class Named(Point):
    def __repr__(self):
        return "named"


def test_instances_are_compared_and_hashed_by_class_and_fields():
    point = Point(1, note=["left out"])
    assert {point, Point(1, 0), pickle.loads(pickle.dumps(point))} == {Point(1)}
    assert point not in (replace(point, y=2), Named(1), (1, 0))


def test_the_repr_shows_the_fields_unless_the_class_has_its_own():
    assert list(map(repr, [Point(1), Named(1)])) == ["Point(x=1, y=0)", "named"]
