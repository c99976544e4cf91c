"""TLS contexts, cookie jars, connections and event loops."""

import re
from typing import Any

from maponce._identity.inspect import objects
from maponce._identity.values import restore
from maponce._identity.values.adapters import DATABASE, as_new, refuse, swapped
from maponce._identity.values.registry import Rule, nothing
from maponce._platform import event_loop

_TLS_SETTINGS = (
    *("check_hostname", "verify_mode", "verify_flags"),
    *("options", "minimum_version", "maximum_version"),
)
# These connect only when they are used, and are connections to a database all the same.
_DATABASES = (
    *("sqlalchemy.Engine", "sqlalchemy.ext.asyncio.AsyncEngine"),
    *("redis.ConnectionPool", "redis.asyncio.ConnectionPool"),
    *("pymongo.MongoClient", "pymongo.AsyncMongoClient"),
)
_LOGIN_COOKIE = re.compile(r"sess|sid$|token|auth(?!or(?!i))|jwt|csrf|(api.?|^)key$", re.IGNORECASE)


def _reduce_tls(context: Any) -> Any:
    """Send a context's settings and whom it trusts. A certificate of its own cannot be read."""
    inner = objects.instance_dict(context).get("_ctx", context)  # truststore wraps one
    settings = {name: getattr(inner, name) for name in _TLS_SETTINGS}
    return _new_tls, (type(context), inner.protocol, settings, inner.get_ca_certs(True))


def _new_tls(cls: Any, protocol: Any, settings: dict[str, Any], trusted: list[bytes]) -> object:
    context = cls(protocol)
    restore.set_attributes(context, settings)
    if trusted:
        context.load_verify_locations(cadata=b"".join(trusted))
    else:  # the system's are read only when they are needed
        context.load_default_certs()
    return context


def counted_cookies(cookies: dict[str, Any]) -> object:
    """Of the cookies that the user set, those that choose a language or the like, and no login."""
    return sorted(item for item in cookies.items() if not _LOGIN_COOKIE.search(item[0]))


def _jar_identity(jar: Any) -> object:
    return counted_cookies({cookie.name: cookie.value for cookie in jar if _is_by_hand(cookie)})


def _is_by_hand(cookie: Any) -> bool:
    """A server's domain gets a leading dot if it names one, and is unspecified if not."""
    if not cookie.domain.startswith("."):
        return not cookie.domain or bool(cookie.domain_specified)
    # Just as `cookies.set` of requests and httpx leaves one.
    return (cookie._rest, cookie.secure, cookie.expires) == ({"HttpOnly": None}, False, None)


def _lend_gate(gate: Any) -> Any:
    return swapped(gate) if gate._waiters else swapped(gate, _loop=None)


_UNBOUND = as_new(_loop=type(None), _waiters=type(None)).reduce
_GATE = Rule(nothing, nothing, _UNBOUND, _lend_gate)

RULES: dict[type | str, Rule] = {
    "ssl.SSLContext": Rule(nothing, nothing, _reduce_tls),
    "http.cookiejar.CookieJar": Rule(_jar_identity),
    "http.client.HTTPConnection": as_new(  # it connects again by itself
        sock=type(None),
        _method=type(None),
        _buffer=list,
        _HTTPConnection__response=type(None),
        _HTTPConnection__state=lambda: "Idle",
    ),
    **dict.fromkeys(_DATABASES, DATABASE),
    "socket.socket": Rule(refuse("it is an open connection")),
    "asyncio.events.AbstractEventLoop": Rule(nothing, nothing, lambda _: (event_loop, ())),
    "asyncio.locks.Semaphore": _GATE,
    "asyncio.locks.Lock": _GATE,
}
