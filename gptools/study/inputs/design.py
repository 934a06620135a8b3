"""What a study says of its trials when the user has not."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from gptools import io
from gptools._util.errors import InputError
from gptools.io.design import describes_trial, exported_trials, trial_design
from gptools.io.layouts import every_cell
from gptools.study.config.parameters import Parameters

QUICK_BYTES = 50_000_000  # Larger genotypes are not read only to learn which column names the lines.


def with_exported_trials(p: Parameters) -> Parameters:
    """Breedbase says which trial each plot is from, so `environment` need not."""
    if "environment" in p.model_fields_set or p.trial_columns or p.environment_columns:
        return p
    trials = [name for name in exported_trials(p.phenotypes) if name not in p.design_columns]
    return p.model_copy(update={"environment": trials}) if trials else p


def proposed_design(genotypes: Path, phenotypes: Path, parents: Sequence[str] = ()) -> dict[str, object]:
    """`environment` and `blocks` for a new study file, where the table of plots shows them."""
    with suppress(InputError):  # `check` explains it.
        records = io.read_records(phenotypes, parents=parents, on_error="collect")
        headings = [*records.columns, records.attrs["sample_column"]]
        has_trials = any(map(describes_trial, headings))
        if has_trials and not parents and (samples := _samples(genotypes, every_cell(phenotypes))):
            records = io.read_records(phenotypes, samples=samples, on_error="collect")
        facts, records.attrs = records.attrs, {}
        if describes_trial(facts["sample_column"]):
            return {}
        environment, blocks = trial_design(records, facts["factors"])
        nested = [block if len(block) > 1 else block[0] for block in blocks]
        return {key: value for key, value in {"environment": environment, "blocks": nested}.items() if value}
    return {}


def _samples(genotypes: Path, cells: Collection[str]) -> list[str]:
    with suppress(InputError):
        if sum(path.stat().st_size for path in io.genotype_files(genotypes)) < QUICK_BYTES:
            return io.read_genotypes(genotypes, samples=cells).samples.tolist()
    return []
