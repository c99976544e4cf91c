"""The transports that nearly all clients of web services are built on.

A client then needs no rule of its own: its address, headers and other settings are hashed like any
attributes. What is left out here is what requests leave behind, and a worker starts without it.
"""

import collections
import contextlib
import functools
import queue
import threading
from collections.abc import Iterator
from typing import Any

from maponce._identity.inspect.objects import attributes_of
from maponce._identity.values.adapters import MEANINGLESS, as_new, swapped, without
from maponce._identity.values.adapters.connections import counted_cookies
from maponce._identity.values.registry import Fields, Rule, nothing
from maponce._platform import event_loop


def _httpx_headers(headers: Any) -> object:
    """Which compressions a client accepts follows from the packages that happen to be installed."""
    found = collections.defaultdict(list)
    for name, value in headers.multi_items():
        found[name].append(value)
    return {name: ", ".join(values) for name, values in found.items() if name != "accept-encoding"}


def _httpx_rules(package: str, core: str) -> dict[type | str, Rule]:
    pool = as_new(_connections=list, _requests=list)
    return {
        f"{package}._client.BaseClient": Rule(without("_state")),
        f"{package}.Headers": Rule(_httpx_headers),
        f"{package}.URL": Rule(str, nothing),
        f"{core}.ConnectionPool": pool,
        f"{core}.AsyncConnectionPool": Rule(pool.identity, None, pool.reduce, _lend_pool),
        f"{core}._backends.auto.AutoBackend": Rule(nothing, nothing, lambda auto: (type(auto), ())),
    }


def _lend_pool(pool: Any) -> Any:
    return swapped(pool) if pool._requests else swapped(pool, _connections=[])


def _reduce_host_pool(pool: Any) -> Any:
    return as_new(pool=functools.partial(_free_places, pool.pool.maxsize)).reduce(pool)  # type: ignore[misc]


def _free_places(size: int) -> object:
    places = queue.LifoQueue[None](size)
    places.queue += [None] * size
    return places


def _connector_options(connector: Any) -> dict[str, Any]:
    options = {
        name: getattr(connector, name) for name in ("limit", "limit_per_host", "force_close")
    }
    own = {name: vars(connector).get(f"_{name}") for name in ("ssl", "path")}
    return options | {name: value for name, value in own.items() if value is not None}


def _new_connector(cls: Any, options: dict[str, Any]) -> Any:
    return cls(loop=event_loop(), **options)


def _morsels(jar: Any) -> list[tuple[str, str, str]]:
    return [(morsel["domain"], morsel.key, morsel.value) for morsel in jar]


def _reduce_morsel_jar(jar: Any) -> Any:
    return _new_morsel_jar, (type(jar), [(morsel.key, morsel) for morsel in jar])


def _new_morsel_jar(cls: Any, morsels: list[Any]) -> object:
    jar = cls(loop=event_loop())
    jar.update_cookies(morsels)
    return jar


@contextlib.contextmanager
def _lend_session(session: Any) -> Iterator[None]:
    if session._loop is event_loop() or session.closed:
        yield
        return
    ours = _new_connector(type(session.connector), _connector_options(session.connector))
    with swapped(session, _connector=ours, _loop=event_loop()):
        try:
            yield
        finally:
            ours._close()


def _session_identity(session: Any) -> Fields:
    attributes = attributes_of(session)
    attributes.pop("_source_traceback", None)
    return Fields(attributes | {"_default_headers": dict(session.headers)})


RULES: dict[type | str, Rule] = {
    **_httpx_rules("httpx", "httpcore"),
    **_httpx_rules("httpx2", "httpcore2"),
    # Their own pickles leave out whatever a subclass adds, such as a base URL.
    "requests.sessions.Session": as_new(),
    "requests.adapters.HTTPAdapter": as_new(proxy_manager=dict),
    "requests.structures.CaseInsensitiveDict": Rule(
        lambda headers: {name: item for name, item in headers.items() if name != "Accept-Encoding"}
    ),
    "urllib3._collections.RecentlyUsedContainer": as_new(_container=collections.OrderedDict),
    "urllib3._collections.HTTPHeaderDict": Rule(dict),
    "urllib3.connectionpool.HTTPConnectionPool": Rule(
        as_new(pool=list, num_connections=int, num_requests=int).identity, None, _reduce_host_pool
    ),
    "aiohttp.client.ClientSession": Rule(_session_identity, lend=_lend_session),
    "aiohttp.connector.BaseConnector": Rule(
        _connector_options,
        reduce=lambda connector: (_new_connector, (type(connector), _connector_options(connector))),
    ),
    "aiohttp.abc.AbstractCookieJar": Rule(
        lambda jar: counted_cookies(
            {name: value for home, name, value in _morsels(jar) if not home}
        ),
        reduce=_reduce_morsel_jar,
    ),
    "yarl.URL": Rule(str, nothing),
    "truststore.SSLContext": Rule(nothing, nothing),
    "tenacity.BaseRetrying": as_new(_local=threading.local),
    "opentelemetry.trace.Tracer": MEANINGLESS,
    "opentelemetry.trace.TracerProvider": MEANINGLESS,
}
