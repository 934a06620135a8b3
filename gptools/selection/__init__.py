"""GMStool's forward selection of markers."""

from gptools._lazy import lazy_names

__getattr__, __dir__ = lazy_names(
    __name__, {"Selection": "forward", "fit_final_models": "final", "forward_select": "forward", "top_shares": "final"}
)
