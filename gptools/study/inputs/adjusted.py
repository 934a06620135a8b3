"""A trait's adjusted means, made once for `check` and for every stage."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from gptools._util.files import digest, read_record, write_record
from gptools.study.config.stages import NOT_IN_RESULTS, STAGES
from gptools.study.inputs.study import Study
from gptools.trials import AdjustedMeans

_BY_LINE = ("means", "weights", "n_plots", "error_variances")
_TABLES = ("outliers", "environments")
_FACTS = "facts.json"


def adjusted_once(study: Study, trait: str, adjust: Callable[[], AdjustedMeans]) -> AdjustedMeans:
    """The result of `adjust`, from the output folder if the same files and settings have given it before."""

    def save(folder: Path) -> None:
        folder.mkdir()
        fields = dict(vars(adjust()))
        for name in (*_BY_LINE, *_TABLES):
            pd.DataFrame(fields.pop(name)).to_parquet(folder / name)
        write_record(folder / _FACTS, fields)

    settings = study.parameters.model_dump_json(exclude=NOT_IN_RESULTS | {spec.section for spec in STAGES.values()})
    folder = study.files.made_once(f"trial-{digest(trait)[:12]}", save, study.files.common_hashes, settings)
    return AdjustedMeans(
        **{name: pd.read_parquet(folder / name).iloc[:, 0] for name in _BY_LINE},
        **{name: pd.read_parquet(folder / name) for name in _TABLES},
        **(read_record(folder / _FACTS) or {}),
    )
