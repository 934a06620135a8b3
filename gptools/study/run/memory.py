"""How much memory a stage will take, and so how many notebooks and cores a machine can keep busy."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from gptools._util.cached import cached
from gptools._util.errors import InputError
from gptools.io import read_names
from gptools.mixed.several.solvers import MOST_EQUATIONS
from gptools.mixed.spectrum import MOST_CALLS
from gptools.models.linear.single_step import MOST_WITH_CANDIDATES
from gptools.study.config.stages import StageSpec, for_trait, with_needs
from gptools.study.inputs.pedigree import Pedigree
from gptools.study.inputs.study import Study

GB = 1e9
KERNEL, NETWORKS, RUNNER = 0.45 * GB, 0.7 * GB, 0.4 * GB
KERAS_IMPORT = 0.2 * GB
LIGHT = 2.5 * GB  # A stage under this size waits more for imports and compilers than for its sums.
MOST_SIDE_BY_SIDE = 3  # Of one trait's stages
# Names, tables and results at their peak, for each marker
MARKER_BYTES = {"preprocess": 380, "gwas": 220, "select": 430, "compare": 400, "formulas": 220}
OTHER_MARKER_BYTES = 650
CANDIDATE_BYTES = 600  # For each possible hybrid
KERNEL_MODELS, BAYESIAN, NETWORK_MODELS = {"rkhs", "bayes", "ensemble"}, {"bayes", "ensemble"}, {"dnn", "cnn"}


@dataclass(frozen=True)
class Plan:
    slots: int
    """Notebooks at a time."""
    cores: int
    most_cores: int
    """For one notebook."""
    side_by_side: bool
    """Whether stages of one trait may run at once."""
    share_kernels: bool


@dataclass(frozen=True, eq=False)
class Workload:
    """Some stages of a study, for some of its traits."""

    study: Study
    specs: list[StageSpec]
    traits: list[str]

    @cached
    def n_lines(self) -> int:
        """Of the trait that has the most."""
        records = self.study.records.table
        measured = records[records.columns.intersection(self.traits)].notna().groupby(level=0).any()
        return int(measured.loc[self.study.samples.match.matched].sum().to_numpy().max(initial=0))

    def stage_bytes(self, spec: StageSpec, cores: int) -> float:
        return KERNEL + sum(_parts(self.study, self.n_lines, spec.name, cores).values())

    def most_bytes(self, cores: int) -> float:
        return max(self.stage_bytes(spec, cores) for spec in self.specs)

    def local_plan(self, cores: int) -> Plan:
        stated = self.study.parameters.memory
        budget = (stated * GB if stated else machine_bytes()) - RUNNER
        least = self.most_bytes(self.fitting_cores(1, budget))
        light = least < LIGHT
        slots = min(cores, len(self.traits) * (MOST_SIDE_BY_SIDE if light else 1), int(budget // least))
        return Plan(slots, cores, self.fitting_cores(cores, budget / slots), light, light)

    def fitting_cores(self, cores: int, budget: float) -> int:
        """The most cores, up to `cores`, with which every stage stays within the budget. Each core holds a fit."""
        for count in range(cores, 0, -1):
            if self.most_bytes(count) <= budget:
                return count
        raise InputError(self._refusal(budget))

    def _refusal(self, budget: float) -> str:
        worst = max(self.specs, key=lambda spec: self.stage_bytes(spec, 1))
        parts = _parts(self.study, self.n_lines, worst.name, 1)
        advice = max(parts, key=lambda text: parts[text])
        names = [spec.name for spec in self.specs]
        fitting = [name for name in names if replace(self, specs=with_needs([name])).most_bytes(1) <= budget]
        return (
            f"The {worst.name} stage needs about {self.most_bytes(1) / GB:,.1f} GB for {self.n_lines:,} lines and "
            f"{len(self.study.genotypes.markers):,} markers, and {max(budget, 0) / GB:,.1f} GB are there for it. "
            f"{advice}: that is {parts[advice] / GB:,.1f} GB of it. "
            + (f"`--stages {','.join(fitting)}` would fit. " if fitting else "")
            + "`memory` sets the limit."
        )


def machine_bytes() -> float:
    """The machine's memory, or less where a container or a job scheduler limits it."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for folder in (group, *group.parents):
                for name in (f"{folder}/memory.max", f"memory/{folder}/memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # No such file, or no limit.
                        limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def _parts(study: Study, n: int, stage: str, cores: int) -> dict[str, float]:
    """The bytes of each large thing in a stage, by the advice that would spare them."""
    p, m = study.parameters, len(study.genotypes.markers)
    kept, fold = m / p.qc.keep_one_in, n * (1 - p.test_share)
    square, fits = 8 * fold**2, min(cores, p.folds + 1)
    section = "select" if stage == "select" else "compare"
    models = set(getattr(p, section).models) if stage in ("select", "compare", "regions") else set()
    thin = "Thin the markers with `qc.keep_one_in`" if stage not in ("preprocess", "gwas") else "Thin the genotype file"
    parts = {
        thin: MARKER_BYTES.get(stage, OTHER_MARKER_BYTES) * (m if stage in ("preprocess", "gwas") else (m + kept) / 2),
        "Study fewer lines": 8 * n**2
        + max(4 * n**2, fits * square * {"formulas": 2.5, "select": 2}.get(stage, 1.3))
        + 2e4 * n * cores,
    }
    if stage == "crosses":  # The coancestry of every genotyped line, and which pairs are allowed
        del parts["Study fewer lines"]
        parts["List the candidates in `crosses.available`"] = 12 * _n_candidates(study) ** 2 + 2e4 * n * cores
    if models & KERNEL_MODELS or stage == "panel":
        squares = (
            (p.folds + 1) * 2 + 7 * fits if stage == "compare" else p.folds + 1 + 4 * fits if stage == "panel" else 9
        )
        chains = fits * min(fold * kept, MOST_CALLS) * 4 if models & BAYESIAN or stage == "panel" else 0
        advice = (
            "Leave out the panel stage"
            if stage == "panel"
            else "Leave rkhs, bayes and ensemble out of `compare.models`"
        )
        parts[advice] = squares * square + chains
    if stage in ("compare", "regions") and p.compare.secondary_traits:  # Lines with only those take part too.
        lines, columns = len(study.samples.split), 1 + max(map(len, p.compare.secondary_traits.values()))
        each = 32 * (lines**2 + min(lines * columns, MOST_EQUATIONS) ** 2)
        parts["Leave out `compare.secondary_traits`"] = (fits if stage == "compare" else 1) * each
    if stage == "hybrids" and study.hybrids:
        parts["Study fewer hybrids"] = cores * 64 * n**2
        candidates = 16 * len(study.lines) ** 2 + CANDIDATE_BYTES * study.hybrids.most_candidates
        parts["Leave the lines that you would not cross out of the genotypes"] = candidates
    if study.pedigree and stage in ("compare", "regions"):
        parts["Leave out `pedigree`, or its oldest generations"] = _single_step_bytes(study, study.pedigree, n) * fits
    if stage in ("select", "compare") and not models & NETWORK_MODELS:
        parts["Study fewer lines"] += KERAS_IMPORT  # Their notebooks define the networks, used or not.
    if models - KERNEL_MODELS - {"gblup", "rrb"}:
        inputs = min(kept, p.max_markers or kept) * (study.genotypes.ploidy + 1 if p.model_settings == "paper" else 1)
        networks = bool(models & NETWORK_MODELS)
        advice = f"Lower `max_markers`, or leave trees and networks out of `{section}.models`"
        parts[advice] = networks * NETWORKS + cores * inputs * (16 * fold + networks * 10_000)
    return parts


def _single_step_bytes(study: Study, pedigree: Pedigree, n: int) -> float:
    """Three matrices among the genotyped lines, and two of the equations' dense core, which most parents join."""
    parents, lines = pedigree.table.stack().dropna().drop_duplicates(), study.genotypes.samples
    with_genotypes = int(parents.isin(lines).sum())
    genotyped = len(lines) if len(lines) <= MOST_WITH_CANDIDATES else min(len(lines), n + with_genotypes)
    core = genotyped + (len(parents) - with_genotypes) / 2
    return 8 * (3 * genotyped**2 + 2 * core**2) + 2000 * len(pedigree.table)


def _n_candidates(study: Study) -> int:
    with suppress(InputError):  # A faulty list fails its own stage.
        if listed := study.parameters.crosses.available:
            return len(read_names(for_trait(listed, study.records.traits[0]), study.genotypes.samples)[0])
    return len(study.genotypes)
