"""What a function is: the digest of its code and of every value that the code can reach.

From the bottom up: `inspect` reads objects and bytecode, `values` hashes data, and `code` follows a
function through both to its `Footprint`, to which `settings` adds what the script has done to
libraries. `summary` makes a digest of that.
"""

from operator import methodcaller

from maponce._identity.declarations import transform
from maponce._identity.identity import Identity, digest_of_value, identify
from maponce._identity.inspect.distributions import installed_version
from maponce._identity.summary import Change, changes, spans_an_upgrade
from maponce._identity.values.registry import register

register("maponce._api.dataset.Dataset", identity=methodcaller("_identity"))

__all__ = [
    "Change",
    "Identity",
    "changes",
    "digest_of_value",
    "identify",
    "installed_version",
    "register",
    "spans_an_upgrade",
    "transform",
]
