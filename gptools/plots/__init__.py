"""Tables in, figures out. Nothing here computes a statistic."""

from gptools._lazy import lazy_names

_HOMES = {
    "accuracy": ("accuracy_grid", "accuracy_intervals", "observed_against_predicted"),
    "data": ("quality", "structure", "trait"),
    "fitting": ("learning_curves", "selection_path"),
    "genome": ("manhattan", "markers_per_chromosome", "qq"),
    "tables": ("accuracy_table", "exclusions"),
}

__getattr__, __dir__ = lazy_names(__name__, {name: home for home, names in _HOMES.items() for name in names})
