"""A function's way to a worker that never runs the user's script."""

from maponce._shipping.shipment import receive, ship

__all__ = ["receive", "ship"]
