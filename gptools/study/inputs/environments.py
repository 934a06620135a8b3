"""Which environments a trait has in a study, and the targets that the study makes of them."""

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io.filters import matching
from gptools.mixed.several.fit import MOST_COLUMNS
from gptools.study.inputs.records import Records
from gptools.trials.design import labels

FEWEST_LINES = 10
USED = "used"


def environment_plots(records: Records, trait: str) -> tuple[pd.DataFrame, list[str], pd.Index]:
    """A trait's plots, the columns that name their trials, and each plot's environment."""
    settings, (plots, trials) = records.parameters.environments, records.plots(trait)
    for name in [*settings.by, *settings.target_columns]:
        records.kind(records.trait_named(name))  # Refuses an unknown or a faulty column.
        if pd.api.types.is_numeric_dtype(plots[name]):
            plots = plots.assign(**{name: plots[name].map("{:.15g}".format, na_action="ignore").astype("str")})
    if blank := int(plots[settings.by].isna().any(axis=1).sum()):
        raise InputError(f'`environments.by`: {examples(settings.by)} is blank for {blank:,} plots of "{trait}".')
    return plots, trials, labels(plots, settings.by or trials)


def environment_verdicts(records: Records, trait: str, genotyped: pd.Index) -> pd.Series:
    """For each environment, `USED` or why it is left out."""
    plots, _, names = environment_plots(records, trait)
    rows = pd.DataFrame({"sample": plots.index, "value": plots[trait].array})[plots.index.isin(genotyped)]
    counts = rows.groupby(names[rows.index].to_numpy()).nunique().reindex(names.unique().sort_values(), fill_value=0)
    verdict = pd.Series(USED, counts.index).mask(counts["value"] < 3, "fewer than 3 distinct values")
    return verdict.mask(counts["sample"] < FEWEST_LINES, f"fewer than {FEWEST_LINES} genotyped lines")


def why_no_environments(records: Records, trait: str, genotyped: pd.Index) -> str | None:
    """Why the environments of a quantitative trait cannot be compared; None if they can."""
    p = records.parameters
    if not (p.trial_columns or trait in p.environment_columns):
        return "The study names no `environment` and no `environment_columns` for this trait."
    try:
        count = int((environment_verdicts(records, trait, genotyped) == USED).sum())
    except InputError:
        return None  # A fault in its settings fails this stage, and no other.
    if count < 2:
        return f"It takes two environments in which {FEWEST_LINES} genotyped lines have values that vary."
    if count > MOST_COLUMNS:
        return (
            f"The trait has {count:,} environments, and the limit is {MOST_COLUMNS}. Join them with `environments.by`, "
            "by site for example."
        )
    return None


def named_targets(records: Records, trait: str, genotyped: pd.Index) -> dict[str, list[str]]:
    """The study's targets, each with those of its environments that are used for this trait."""
    settings, (plots, trials, names) = records.parameters.environments, environment_plots(records, trait)
    targets: dict[str, list[str]] = {}
    for column in settings.target_columns:
        values = plots[column].groupby(names.to_numpy())
        if len(mixed := values.nunique().loc[lambda count: count > 1].index):
            raise InputError(
                f'`environments.target_columns`: "{column}" has several values within {examples(mixed)}. It must '
                f"describe whole environments, so add it to `{'environments.by' if settings.by else 'environment'}`."
            )
        kinds = values.first()
        targets |= {f"{kind} ({column})": list(members) for kind, members in kinds.groupby(kinds).groups.items()}

    # A target may name environments in which only other traits were recorded.
    columns = [name for members in records.parameters.environment_columns.values() for name in members]
    elsewhere = labels(records.table, [name for name in settings.by or trials if name in records.table]).unique()
    known = pd.Series(list(dict.fromkeys(filter(None, [*names.unique(), *elsewhere, *columns]))), name="environment")
    for name, members in settings.targets.items():
        if name in known.array:
            raise InputError(f'`environments.targets`: "{name}" is an environment. Give the target another name.')
        targets[name] = known[matching(f'`environments.targets`: "{name}": the study', known, members)].tolist()
    verdict = environment_verdicts(records, trait, genotyped)
    return {name: [one for one in members if verdict.get(one) == USED] for name, members in targets.items()}
