"""A warning names the user's own variable, and doing just what it says gives a hit."""

import ftplib
import functools
import json
import os
import random
import re
import socket
import sqlite3
import types
import warnings
from pathlib import Path

import pytest
from kit import calls, on_disk, saw

import maponce
from maponce._identity import identify
from maponce._identity.values import registry
from maponce._shipping import receive, ship
from maponce.exceptions import (
    FingerprintWarning,
    RandomnessWarning,
    ShippingError,
    StatefulWarning,
)

pytestmark = pytest.mark.filterwarnings("error::maponce.exceptions.MaponceWarning")


@pytest.fixture(autouse=True)
def no_registrations(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    yield
    registry._rules.cache_clear()


@pytest.fixture
def connect():
    """Makes a library's client, with a socket within it and an attribute that differs each time."""
    sockets = []

    def make(cls=ftplib.FTP):
        client = cls()
        client.sock, client.lastresp = socket.socket(socket.AF_UNIX), str(len(sockets))
        sockets.append(client.sock)
        return client

    yield make
    for each in sockets:
        each.close()


def using(value):
    return lambda row: saw(row["id"]) or {"out": len([value])}


def variable(connect):
    client = connect()
    return lambda row: saw(row["id"]) or {"out": bool(client)}


def two_variables(connect):
    client, database = connect(), sqlite3.connect(":memory:")
    return lambda row: saw(row["id"]) or {"out": len([client, database])}


def two_names_for_one(connect):
    client = alias = connect()
    return lambda row: saw(row["id"]) or {"out": client is alias}


class Job:
    def __init__(self, client):
        self._client = client

    def __call__(self, row):
        return saw(row["id"]) or {"out": bool(self._client)}


def with_keyword(row, client):
    return saw(row["id"]) or {"out": bool(client)}


PROGRAMS = {
    "client (a ftplib.FTP, which holds a socket.socket)": variable,
    "database (a sqlite3.Connection)": two_variables,
    "alias (a ftplib.FTP": two_names_for_one,
    "fn._client (a ftplib.FTP": lambda connect: Job(connect()),
    "self._client (a ftplib.FTP": lambda connect: Job(connect()).__call__,
    "fn.keywords[client] (a": lambda connect: functools.partial(with_keyword, client=connect()),
    "value['ftp'][1] (a ftplib.FTP": lambda connect: using({"ftp": [1, connect()], "k": 1}),
    "value.ftp (a ftplib.FTP": lambda connect: using(types.SimpleNamespace(ftp=connect())),
    "value (a ftplib.FTP": lambda connect: using(connect().getwelcome),
    "value (a builtins.set, which": lambda connect: using({sqlite3.connect(":memory:")}),
    "value (a builtins.generator)": lambda connect: using(n for n in ()),
}
programs = pytest.mark.parametrize(("named", "program"), PROGRAMS.items(), ids=list(PROGRAMS))


def warning_of(function, category=FingerprintWarning, data=None):
    with pytest.warns(category) as caught:
        (data or on_disk(2)).map(function)
    calls()
    return str(caught.pop(category).message)


def names_to_ignore(message):
    return json.loads(re.search(r"transform\(ignore=(\[.*])\)", message)[1])


def is_hit_the_second_time(make, data=None):
    data = data or on_disk(2)
    data.map(make())
    assert calls() == [0, 1]
    data.map(make())
    return calls() == []


@programs
def test_ignoring_what_the_warning_names_gives_a_hit(connect, named, program):
    message = warning_of(program(connect))
    assert named in message
    declare = maponce.transform(ignore=names_to_ignore(message))
    assert is_hit_the_second_time(lambda: declare(program(connect)))


@programs
def test_registering_what_the_warning_names_gives_a_hit(connect, named, program):
    for name in re.findall(r'register\("(.*?)"', warning_of(program(connect))):
        maponce.register(name, identity=lambda obj: "the same")
    assert is_hit_the_second_time(lambda: program(connect))


def test_ignoring_one_item_keeps_the_others(connect):
    def digest(k, first):
        value = {"ftp": [first, connect()], "k": k}
        return identify(maponce.transform(ignore=["value['ftp'][1]"])(using(value)), {}).digest

    assert digest(1, 1) == digest(1, 1)
    assert len({digest(1, 1), digest(2, 1), digest(1, 2)}) == 3


def test_the_function_itself_is_never_to_be_ignored(connect):
    failure = identify(connect().sendcmd, {}).failure
    assert failure.startswith("fn (a ftplib.FTP")
    assert "ignore" not in failure


def test_ignoring_a_part_leaves_the_warning_of_the_rest(connect):
    function = maponce.transform(ignore=["client"])(two_variables(connect))
    assert names_to_ignore(warning_of(function)) == ["database"]


def test_every_uncached_function_is_warned_of(connect):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for program in (variable, variable, two_variables):
            on_disk(1).map(program(connect))
    assert ["database" in str(each.message) for each in caught] == [False, True]


def test_the_registration_in_a_shipping_error_works(connect):
    client = connect()
    function = lambda row: {"out": [client][0].port}  # noqa: E731
    with pytest.raises(ShippingError, match=r"^client \(a ftplib.FTP, which holds") as caught:
        ship(identify(function, {}, hashed=False))
    name = re.search(r'register\("(.*?)"', str(caught.value))[1]
    maponce.register(name, reduce=lambda obj: (ftplib.FTP, ()))
    assert receive(ship(identify(function, {}, hashed=False))).function({}) == {"out": 21}


def test_declaring_a_memo_pure_gives_reuse():
    def make():
        memo = {}
        return lambda row: saw(row["id"]) or {"out": memo.setdefault(row["id"], 1)}

    assert "pure=True" in warning_of(make(), StatefulWarning)
    assert is_hit_the_second_time(lambda: maponce.transform(pure=True)(make()))
    on_disk(3).map(maponce.transform(pure=True)(make()))
    assert calls() == [2]


def test_a_generator_made_from_the_row_gives_a_hit():
    data = maponce.Dataset.from_dict({"id": [0, 1]})
    message = warning_of(lambda row: {"out": random.random()}, RandomnessWarning, data)
    assert "random.Random(index)" in message
    seeded = lambda row: saw(row["id"]) or {"out": random.Random(row["id"]).random()}  # noqa: E731
    assert is_hit_the_second_time(lambda: seeded, data)


def test_ignoring_a_file_that_changes_gives_a_hit():
    def tally(row):
        Path("tally").read_text()
        os.system("echo >> tal*")
        return saw(row["id"]) or {"out": 1}

    Path("tally").touch()
    declare = maponce.transform(ignore=names_to_ignore(warning_of(tally)))
    assert is_hit_the_second_time(lambda: declare(tally))
