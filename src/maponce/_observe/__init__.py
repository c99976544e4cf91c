"""What a running function touches: files, state and randomness."""

from maponce._observe.events.charging import current_call
from maponce._observe.observer import Observation, Observer

__all__ = ["Observation", "Observer", "current_call"]
