"""The best marker panel of a given size."""

from gptools.panel.curve import size_curve
from gptools.panel.design import Panel, design_panel

__all__ = ["Panel", "design_panel", "size_curve"]
