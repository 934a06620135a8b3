"""Tables in, figures out. Nothing here computes a statistic."""

from gptools.plots.accuracy import accuracy_grid, accuracy_intervals, observed_against_predicted
from gptools.plots.crosses import crossing_plan, relationships
from gptools.plots.data import masking, quality, structure, trait
from gptools.plots.decisions import ranked_lines, size_curve, training_size
from gptools.plots.environments import environment_abilities, genetic_correlations, line_stability, question_table
from gptools.plots.fitting import learning_curves, search_progress, selection_path, shap_panels
from gptools.plots.genome import manhattan, markers_per_chromosome, qq, top_gains
from gptools.plots.tables import accuracy_table, exclusions, first_rows, papers_table
from gptools.plots.tracks import genome_tracks
from gptools.plots.traits import correlation_table

__all__ = [
    "accuracy_grid",
    "accuracy_intervals",
    "accuracy_table",
    "correlation_table",
    "crossing_plan",
    "environment_abilities",
    "exclusions",
    "first_rows",
    "genetic_correlations",
    "genome_tracks",
    "learning_curves",
    "line_stability",
    "manhattan",
    "markers_per_chromosome",
    "masking",
    "observed_against_predicted",
    "papers_table",
    "qq",
    "quality",
    "question_table",
    "ranked_lines",
    "relationships",
    "search_progress",
    "selection_path",
    "shap_panels",
    "size_curve",
    "structure",
    "top_gains",
    "training_size",
    "trait",
]
