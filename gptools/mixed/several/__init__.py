"""The mixed model of several traits or environments: var(Y) = G x relationship + R x identity, with any cells empty."""

from gptools.mixed.several.fit import ColumnsFit, fit_columns

__all__ = ["ColumnsFit", "fit_columns"]
