"""How much memory a stage will take, and so how many notebooks and cores a machine can keep busy."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gptools.errors import InputError
from gptools.models.spectrum import MOST_CALLS
from gptools.study.inputs import Study
from gptools.study.stages import STAGES, StageSpec, with_needs

GB = 1e9
KERNEL, NETWORKS, RUNNER = 0.45 * GB, 0.7 * GB, 0.4 * GB
LIGHT = 2.5 * GB  # A stage under this size waits more for imports and compilers than for its sums.
MOST_SIDE_BY_SIDE = 3  # Of one trait's stages
MARKER_BYTES = {
    "preprocess": 450,
    "gwas": 450,
    "select": 550,
    "compare": 500,
    "regions": 650,
    "panel": 650,
    "predict": 550,
}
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


def local_plan(study: Study, specs: list[StageSpec], n_traits: int, cores: int) -> Plan:
    stated = study.parameters.memory
    budget = (stated * GB if stated else machine_bytes()) - RUNNER
    fitting_cores(study, specs, 1, budget)
    least = max(stage_bytes(study, spec, 1) for spec in specs)
    light = least < LIGHT
    slots = min(cores, n_traits * (MOST_SIDE_BY_SIDE if light else 1), int(budget // least))
    return Plan(slots, cores, fitting_cores(study, specs, cores, budget / slots), light, light)


def memory_notice(study: Study) -> str:
    """The largest stage's estimate. A study that this machine cannot hold is an error."""
    specs = list(STAGES.values())
    if not study.parameters.cluster.wanted:
        local_plan(study, specs, 1, 1)
    return (
        f"The largest stage takes about {max(stage_bytes(study, spec, 1) for spec in specs) / GB:,.1f} GB on one core."
    )


def fitting_cores(study: Study, specs: list[StageSpec], cores: int, budget: float) -> int:
    """The most cores, up to `cores`, with which every stage stays within the budget. Each core holds a fit."""
    for count in range(cores, 0, -1):
        if all(stage_bytes(study, spec, count) <= budget for spec in specs):
            return count
    raise InputError(_refusal(study, specs, budget))


def stage_bytes(study: Study, spec: StageSpec, cores: int) -> float:
    return KERNEL + sum(_parts(study, spec.name, cores).values())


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


def _parts(study: Study, stage: str, cores: int) -> dict[str, float]:
    """The bytes of each large thing in a stage, by the advice that would spare them. The factors are measured."""
    p, n, m = study.parameters, len(study.phenotyped), len(study.genotypes.markers)
    kept, fold = m / p.qc.keep_one_in, n * (1 - p.test_share)
    square, fits = 8 * fold**2, min(cores, p.folds + 1)
    section = "select" if stage == "select" else "compare"
    models = set(getattr(p, section).models) if stage in ("select", "compare", "regions") else set()
    thin = "Thin the markers with `qc.keep_one_in`" if stage not in ("preprocess", "gwas") else "Thin the genotype file"
    parts = {
        thin: MARKER_BYTES.get(stage, 300) * (m if stage in ("preprocess", "gwas") else (m + kept) / 2),
        "Study fewer lines": 8 * n**2
        + max(4 * n**2, fits * square * {"formulas": 2.5, "select": 2}.get(stage, 1.3))
        + 2e4 * n * cores,
    }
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
    if models - KERNEL_MODELS - {"gblup", "rrb"}:
        inputs = min(kept, p.max_markers or kept) * (study.genotypes.ploidy + 1 if p.model_settings == "paper" else 1)
        networks = bool(models & NETWORK_MODELS)
        advice = f"Lower `max_markers`, or leave trees and networks out of `{section}.models`"
        parts[advice] = networks * NETWORKS + cores * inputs * (16 * fold + networks * 10_000)
    return parts


def _refusal(study: Study, specs: list[StageSpec], budget: float) -> str:
    worst = max(specs, key=lambda spec: stage_bytes(study, spec, 1))
    parts = _parts(study, worst.name, 1)
    advice = max(parts, key=lambda text: parts[text])
    fitting = [
        spec.name for spec in specs if all(stage_bytes(study, need, 1) <= budget for need in with_needs([spec.name]))
    ]
    return (
        f"The {worst.name} stage needs about {stage_bytes(study, worst, 1) / GB:,.1f} GB for {len(study.phenotyped):,} "
        f"lines and {len(study.genotypes.markers):,} markers, and {max(budget, 0) / GB:,.1f} GB are there for it. "
        f"{advice}: that is {parts[advice] / GB:,.1f} GB of it. "
        + (f"`--stages {','.join(fitting)}` would fit. " if fitting else "")
        + "`memory` sets the limit."
    )
