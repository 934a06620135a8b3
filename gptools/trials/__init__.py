"""From plots to one value a line: adjusted means (BLUEs), their weights and their heritability."""

from gptools.trials.means import AdjustedMeans, adjust_means, most_frequent

__all__ = ["AdjustedMeans", "adjust_means", "most_frequent"]
