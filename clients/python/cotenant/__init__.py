"""Claim GPU memory through cotenant, and make a function a worker of `cotenant map`."""

from ._reserve import Reservation, ReserveError, ReserveTimeout, reserve
from ._serve import serve

__all__ = ["Reservation", "ReserveError", "ReserveTimeout", "reserve", "serve"]
