"""The best marker panel of a given size."""

from gptools._lazy import lazy_names

__getattr__, __dir__ = lazy_names(__name__, {"Panel": "design", "design_panel": "design", "size_curve": "curve"})
