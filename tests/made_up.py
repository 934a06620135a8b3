"""Made-up results, for tests of findings and pages that need no run."""

import numpy as np
import pandas as pd


def scores(model="Recommended", split="all", marker_set="all", **metrics):
    """Rows of metrics.tsv. Each metric is a value with the ends of its interval."""
    common = {"model": model, "marker_set": marker_set, "n_markers": 900, "split": split, "n": 300}
    rows = [(name, *values) for name, values in metrics.items()]
    return pd.DataFrame(rows, columns=["metric", "value", "low", "high"]).assign(**common)


def lines(count=60, names=()):
    """The table of 07_predict for yields near 13,000. The named lines are the best new ones, in that order."""
    random = np.random.default_rng(0)
    prediction = np.sort(random.normal(13_000, 900, count))[::-1]
    return pd.DataFrame(
        {
            "sample": [*names, *(f"L{number:05}" for number in range(len(names), count))],
            "prediction": prediction,
            "rank": pd.array(range(1, count + 1), "Int64"),
            "low": prediction - 1500,
            "high": prediction + 1500,
            "breeding_value": prediction - 13_000,
            "reliability": random.uniform(0.2, 0.9, count),
            "far_from_training": pd.array(np.arange(count) == 7, "boolean"),
            "phenotyped": np.arange(count) >= count // 2,
            "group": [f"F{number % 4}" for number in range(count)],
        }
    )
