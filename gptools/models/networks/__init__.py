"""Keras networks."""

from gptools.models.networks.estimators import PAPER_SETTINGS, STANDARD_SETTINGS, Network, NetworkClassifier

__all__ = ["PAPER_SETTINGS", "STANDARD_SETTINGS", "Network", "NetworkClassifier"]
