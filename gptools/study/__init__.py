"""A study: its parameters, its output folder, running its notebooks, and its reports."""

from gptools._lazy import lazy_names

__getattr__, __dir__ = lazy_names(__name__, {"Study": "inputs", "open_stage": "stage", "run_study": "runner"})
