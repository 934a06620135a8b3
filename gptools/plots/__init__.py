"""Tables in, figures out. Nothing here computes a statistic."""

from gptools._lazy import lazy_names

_HOMES = {
    "accuracy": ("accuracy_grid", "accuracy_intervals", "observed_against_predicted"),
    "data": ("quality", "structure", "trait"),
    "decisions": ("ranked_lines", "size_curve", "training_size"),
    "fitting": ("learning_curves", "search_progress", "selection_path"),
    "genome": ("importance_tracks", "manhattan", "markers_per_chromosome", "qq", "top_gains"),
    "tables": ("accuracy_table", "exclusions", "first_rows", "papers_table"),
}

__getattr__, __dir__ = lazy_names(__name__, {name: home for home, names in _HOMES.items() for name in names})
