"""Run notebooks with overrides from the command line, as JupyterLab would."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from gptools._util.errors import InputError
from gptools.study.config.notebooks import upgrade_advice
from gptools.study.config.stages import with_needs
from gptools.study.output import results
from gptools.study.output.exploration import start_exploring
from gptools.study.run.execute import Job, Kernel, NotebookError


def read_overrides(settings: Iterable[str]) -> dict[str, Any]:
    """
    >>> read_overrides(["qc.min_maf=0.05", "select.models=[rrb, rf]"])
    {'qc.min_maf': 0.05, 'select.models': ['rrb', 'rf']}
    """
    overrides = {}
    for setting in settings:
        try:
            name, value = setting.split("=", 1)
            overrides[name] = yaml.safe_load(value)
        except ValueError, yaml.YAMLError:
            raise InputError(f'"{setting}" is not an override. Write it as in --set qc.min_maf=0.05.') from None
    return overrides


def explore_stages(path: Path, trait: str | None, stages: list[str], overrides: Mapping[str, Any]) -> Iterator[str]:
    """Run the stages, and those before them that have no fitting result. Yield what to tell the user."""
    for spec in with_needs(stages):
        start = start_exploring(path, trait, overrides)
        start.take_needs(spec)
        study, trait = start.study, start.trait
        if reason := study.skip_reason(spec, trait):
            yield f"{trait}: {spec.name} skipped. {reason}"
            continue
        start.take(spec)
        if spec.name in start.found and spec.name not in stages:
            continue
        source = spec.notebook_path(study.parameters).absolute()
        parameters = {"study": str(study.path), "trait": trait, "overrides": start.own}
        with tempfile.TemporaryDirectory() as scratch:
            try:
                Kernel().run(Job(source, Path(scratch, spec.notebook), None, parameters, {}, shares_kernel=False))
            except NotebookError as error:
                raise InputError(f"{spec.name} failed. {error}{upgrade_advice(source)}") from None
        folder = results.explore_folder(study, trait, spec.name)
        if not (result := results.Result.read(folder)):
            raise InputError(f"{source} ended without calling `stage.finish`, so it saved nothing.")
        yield f"{trait}: {spec.name} is saved in {folder}\n{result.findings!r}"
