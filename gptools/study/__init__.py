"""A study: its parameters, its inputs, running its notebooks, and its results."""

from gptools.study.inputs.study import Study
from gptools.study.stage import open_stage

__all__ = ["Study", "open_stage"]
