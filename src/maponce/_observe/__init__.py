"""What a running function touches: files, state and randomness."""

from maponce._observe.observer import Observation, Observer

__all__ = ["Observation", "Observer"]
