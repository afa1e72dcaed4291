"""Prices have moved into the library."""

from modeltap.prices import Prices

__all__ = ["Prices"]
