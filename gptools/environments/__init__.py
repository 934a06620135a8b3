"""One trait in several environments: do lines rank alike everywhere, and how well is each environment predicted?"""

from gptools.environments.cells import ALL, Environments, environment_means, line_means
from gptools.environments.predictions import expected_phenotypes, stability, target_model, with_targets
from gptools.environments.validation import (
    MEAN,
    NEW_ENVIRONMENT,
    NEW_LINES,
    SPARSE_TESTING,
    Method,
    Round,
    evaluate,
    in_each_environment,
    new_environments,
    new_lines,
    on_line_means,
    score,
    sparse_testing,
)

__all__ = [
    "ALL",
    "MEAN",
    "NEW_ENVIRONMENT",
    "NEW_LINES",
    "SPARSE_TESTING",
    "Environments",
    "Method",
    "Round",
    "environment_means",
    "evaluate",
    "expected_phenotypes",
    "in_each_environment",
    "line_means",
    "new_environments",
    "new_lines",
    "on_line_means",
    "score",
    "sparse_testing",
    "stability",
    "target_model",
    "with_targets",
]
