"""Putting features on a common scale."""

from ._scaler import StandardScaler

__all__ = ["StandardScaler"]
