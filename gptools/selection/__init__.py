"""GMStool's forward selection of markers."""

from gptools.selection.final import fit_final_models, top_shares
from gptools.selection.forward import Selection, forward_select

__all__ = ["Selection", "fit_final_models", "forward_select", "top_shares"]
