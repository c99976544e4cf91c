"""What a function is: its fingerprint, the state and files that it touches, its way to a worker.

From the bottom up: `bytecode` and `usage` read code; `graph` and `values` hash data; `walk` joins
them into a `reach`, from which `tree` makes a digest. `observer` watches a run, and `shipping`
sends what was reached to another interpreter.
"""

from operator import methodcaller

from maponce._identity.declarations import transform
from maponce._identity.distributions import installed_version
from maponce._identity.identity import Identity, digest_of_value, identify
from maponce._identity.observer import Observation, Observer
from maponce._identity.registry import register
from maponce._identity.shipping import receive, ship
from maponce._identity.tree import Change, changes

register("maponce._api.dataset.Dataset", identity=methodcaller("_identity"))

__all__ = [
    "Change",
    "Identity",
    "Observation",
    "Observer",
    "changes",
    "digest_of_value",
    "identify",
    "installed_version",
    "receive",
    "register",
    "ship",
    "transform",
]
