"""A rough forecast of how long the papers' settings will take, given before the work starts."""

from collections.abc import Collection

from gptools._util.parallel import cores
from gptools.study.inputs.study import Study

# Seconds of one core for a fit to 250 samples and 1,000 markers, measured on rice. They grow in step with both.
FINAL_FIT = {"rrb": 0.02, "rf": 0.3, "dnn": 3.6, "cnn": 5.7}
COMPARED_FIT = {"xgboost": 0.2, "rf": 0.05, "dnn": 4.0, "cnn": 35.0}
SELECTION_FOLD = {"rrb": 0.03, "bts": 1.0}
SELECTED_MARKERS = 1000


def time_notice(study: Study, n_traits: int, stages: Collection[str]) -> str:
    p = study.parameters
    markers = len(study.genotypes.markers) / p.qc.keep_one_in
    seen, work = min(markers, p.max_markers or markers), 0.0
    if "select" in stages:
        methods = list(SELECTION_FOLD) if p.select.method == "both" else [p.select.method]
        work += p.folds * markers * sum(SELECTION_FOLD[method] for method in methods)
        selected = p.select.repeats * min(seen, SELECTED_MARKERS) * len(methods)
        baselines = p.select.baseline_repeats * (seen + markers * sum(p.select.top_percents) / 100)
        work += (selected + baselines) * sum(FINAL_FIT[name] for name in p.select.models)
    if "compare" in stages:
        fits = {"xgboost": p.compare.search_iterations * p.compare.search_folds + 1}
        work += (p.folds + 1) * seen * sum(COMPARED_FIT.get(name, 0) * fits.get(name, 1) for name in p.compare.models)
    hours = work / 1000 * (study.samples.split["set"] == "training").sum() / 250 * n_traits / cores() / 3600
    duration = f"{hours:,.0f} hours" if hours >= 2 else f"{max(2, hours * 60):.0f} minutes"
    return (
        f"The papers' settings will take about {duration} on {cores()} core(s), within a factor of a few. "
        "`recipe: standard`, `max_markers` and --stages shorten that."
    )
