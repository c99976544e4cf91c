"""Async clients and semaphores stay bound to the event loop that first used them."""

from contextlib import ExitStack

from maponce._engine.worker.rounds import is_async
from maponce._identity import Identity
from maponce._identity.values.registry import rule_for


def borrowed_clients(identity: Identity) -> ExitStack:
    """Free those of an async function from the script's loop, until the result is closed."""
    hashers = identity.footprint.hashers.values() if is_async(identity.function) else ()
    with ExitStack() as loans:
        for value in (value for hasher in hashers for value in hasher.bound_to_loops):
            if lend := rule_for(type(value)).lend:
                loans.enter_context(lend(value))
        return loans.pop_all()
