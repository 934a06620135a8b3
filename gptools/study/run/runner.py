"""Run a study's notebooks for each trait, skipping what has not changed."""

import errno
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from gptools._util.errors import InputError
from gptools._util.files import remove, remove_drafts
from gptools._util.parallel import CORES_VARIABLE, machine_cores
from gptools._util.progress import RELAY_VARIABLE
from gptools.genotypes.calls import SCRATCH_VARIABLE
from gptools.study.config import layout
from gptools.study.config.notebooks import Notebook, upgrade_advice
from gptools.study.config.stages import STAGES, StageSpec, with_needs
from gptools.study.inputs.study import Study
from gptools.study.output import failures, report, results
from gptools.study.run.check import check_stage_files, refuse_results_as_inputs
from gptools.study.run.estimate import time_notice
from gptools.study.run.execute import Job, NotebookError
from gptools.study.run.machines import Machines, Pending, machines
from gptools.study.run.memory import MOST_SIDE_BY_SIDE, Plan, Workload
from gptools.study.stage import BATCH_VARIABLE

BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
LONGEST_SILENCE = 60  # Seconds, where the output goes to a log
DISK_FULL = "The disk is full. Free some space; the next run goes on from here."
INTERRUPTED = "The run was interrupted; the next one goes on from here."


def run_study(study: Study, *, traits: Iterable[str] = (), stages: Iterable[str] = ()) -> dict[str, str]:
    """Run the stages, and those that they need, for the traits; by default all. Return each failed trait's cause."""
    named = list(stages)
    specs = [spec for spec in with_needs(named or STAGES) if spec.name in named or spec.is_asked(study.parameters)]
    with _locked(study) as scratch:
        results.index_shelf(study).check_free([layout.INDEX, *layout.ALL_TRAITS])
        chosen = list(dict.fromkeys(study.records.trait_named(name) for name in traits)) or study.records.traits
        run = _Run(study, [_Trait(name, list(specs)) for name in chosen], scratch)
        try:
            with machines(Workload(study, specs, chosen)) as available:
                _ = study.samples.split  # Settled once, before any trait: a fault in it stops all.
                _ = study.pedigree and study.pedigree.split
                refuse_results_as_inputs(study, chosen)
                if study.parameters.model_settings == "paper":
                    print(time_notice(study, len(chosen), [spec.name for spec in specs]), flush=True)
                run.all_traits(available)
        finally:
            run.wind_up()
    return run.failures


@contextmanager
def _locked(study: Study) -> Iterator[Path]:
    """Take the output folder, clear what a killed run left in it, and yield a folder for this run's scratch."""
    _ = study.files.common_hashes  # A missing file is reported before any folder is made.
    study.internal.mkdir(parents=True, exist_ok=True)
    lock, scratch = FileLock(study.internal / "run.lock"), study.internal.absolute() / "scratch"
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {study.output}. Wait for it, or use another --output.") from None
    try:
        remove(scratch)
        for folder in (study.output, study.internal):
            remove_drafts(folder, deep=False)
        scratch.mkdir()
        yield scratch
    finally:
        remove(scratch)
        lock.release()


@dataclass
class _Trait:
    name: str
    waiting: list[StageSpec]
    started: bool = False
    running: set[str] = field(default_factory=set)
    causes: dict[str, str] = field(default_factory=dict)
    """Of failures, by stage; one that concerns the whole trait has none."""
    failed_notebooks: list[Path] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Task:
    trait: _Trait
    spec: StageSpec
    job: Job
    method: str
    """The digest of its notebook's cells."""
    cores: int
    """Its share when it started."""
    future: Pending
    started: float


class _Run:
    """Starts each stage once those that it needs are done, earlier traits first, and shares the cores among them."""

    def __init__(self, study: Study, traits: list[_Trait], scratch: Path) -> None:
        self.study, self.unfinished, self.scratch = study, list(traits), scratch
        self.names, self.failures = [trait.name for trait in traits], dict[str, str]()
        self.stages = {spec.name for trait in traits for spec in trait.waiting}
        self.tasks: list[_Task] = []
        self.stopped_by, self.begun, self.last_said = "", False, time.monotonic()

    def all_traits(self, available: Machines) -> None:
        line = "{l_bar}{bar:20}| {n_fmt}/{total_fmt} notebooks [{elapsed}]{postfix}"
        total = sum(len(trait.waiting) for trait in self.unfinished)
        self.bar, self.begun = tqdm(total=total, bar_format=line, disable=None, leave=False, dynamic_ncols=True), True
        with self.bar:
            while self.unfinished and not self.stopped_by:
                self._start(available)
                for trait in [one for one in self.unfinished if one.started and not (one.waiting or one.running)]:
                    self._conclude(trait)
                for task in self._finished():
                    self.tasks.remove(task)
                    task.trait.running.discard(task.spec.name)
                    with self._noting(task.trait, task.spec.name, task.job.executed):
                        self._collect(task)
                    self.bar.update()

    def wind_up(self) -> None:
        """Show what was finished, however the run ended."""
        if self.begun:
            for trait in [one for one in self.unfinished if one.started]:
                trait.causes = {"": self.stopped_by or INTERRUPTED}
                self._conclude(trait)
            for path in report.publish_index(self.study, self.names, self.failures):
                self._say(f"A file that may hold your edits is kept as {path}")
            try:
                self.study.files.check_unchanged()
            except InputError as error:
                self._say(f"{error} The reports are of the file as it was before.")

    def _start(self, available: Machines) -> None:
        plan, ready = available.plan, list[tuple[_Trait, StageSpec]]()
        free = plan.cores - sum(task.cores for task in self.tasks)
        room = min(free, plan.slots - len(self.tasks))
        for trait in self.unfinished:
            if len(ready) < room:
                specs = self._ready(trait)
                ready += [(trait, spec) for spec in (specs if plan.side_by_side else specs[: not trait.running])]
        ready = ready[:room]
        for number, (trait, spec) in enumerate(ready):
            trait.waiting.remove(spec)
            share = min(plan.most_cores, (free + number) // len(ready))
            with self._noting(trait, spec.name):
                self.tasks.append(self._submitted(trait, spec, share, available))
                trait.running.add(spec.name)

    def _ready(self, trait: _Trait) -> list[StageSpec]:
        """The stages that can start now. Those that need no run are taken off the list."""
        if not trait.started:
            trait.started = True
            with self._noting(trait):
                remove_drafts(results.batch_folder(self.study, trait.name))
                remove_drafts(results.trait_shelf(self.study, trait.name).folder)
                self.study.records.check_trait(trait.name)
                check_stage_files(self.study, trait.name, trait.waiting)
                self._publish(trait)  # What no longer holds goes first, so that an interrupted run shows none of it.
        ready, current = [], dict[str, results.Result]()
        with self._noting(trait):
            current = {} if "" in trait.causes else results.batch_results(self.study, trait.name)
        for spec in list(trait.waiting):
            needed = {"", *(need.name for need in with_needs(spec.needs))}
            if not needed & set(trait.causes):
                if needed & {*trait.running, *(other.name for other in trait.waiting)}:
                    continue
                reason = self.study.skip_reason(spec, trait.name)
                if not reason and spec.name not in current:
                    ready.append(spec)
                    continue
                self._say(f"{trait.name}: {spec.name} {f'skipped. {reason}' if reason else 'is up to date'}")
            trait.waiting.remove(spec)
            self.bar.update()
        return ready

    def _submitted(self, trait: _Trait, spec: StageSpec, cores: int, available: Machines) -> _Task:
        study, source = self.study, spec.notebook_path(self.study.parameters).absolute()
        executed = self.scratch / str(self.names.index(trait.name)) / spec.notebook
        executed.parent.mkdir(exist_ok=True)
        method = Notebook.read(source).method
        # An edited notebook could change a library's settings, so it gets a kernel of its own.
        shares = available.plan.share_kernels and method == Notebook.read(spec.built_in).method
        environment = dict.fromkeys(BLAS_VARIABLES, "1" if shares else str(cores)) | {
            CORES_VARIABLE: str(_threads(available.plan, cores)),
            BATCH_VARIABLE: "1",
            "ARROW_DEFAULT_MEMORY_POOL": "system",  # Arrow's own keeps what it has freed: a gigabyte, at times.
            RELAY_VARIABLE: str(executed.with_suffix(".progress")),
            SCRATCH_VARIABLE: str(self.scratch),
        }
        parameters = {"study": str(study.path), "trait": trait.name, "overrides": study.overrides}
        folder = results.batch_folder(study, trait.name, spec.name).absolute()
        job = Job(source, executed, folder, parameters, environment, shares)
        return _Task(trait, spec, job, method, cores, available.submit(job), time.time())

    def _finished(self) -> list[_Task]:
        """Wait for a task to end, if any is running."""
        while self.tasks and not any(task.future.done() for task in self.tasks):
            if not self.bar.disable:
                self.bar.set_postfix_str(self._activities())
            elif time.monotonic() - self.last_said > LONGEST_SILENCE:
                self._say(f"Running. {self._activities()}")
            time.sleep(0.1)
        return [task for task in self.tasks if task.future.done()]

    def _activities(self) -> str:
        return " | ".join(map(_activity, self.tasks[:8]))

    def _collect(self, task: _Task) -> None:
        try:
            task.future.result()
        except NotebookError as error:
            advice = upgrade_advice(task.job.source)
            raise NotebookError(f"{str(error).rstrip('.')}.{advice}" if advice else str(error)) from None
        result = results.Result.read(results.batch_folder(self.study, task.trait.name, task.spec.name))
        if not result:
            raise InputError(f"{task.job.source} ended without calling `stage.finish`, so it saved nothing.")
        if result.basis != results.basis_of(task.spec, self.study, task.trait.name):
            raise InputError("The study's files changed while it was running. Run it again.")
        results.record_run(result, task.job.executed, task.method)
        self._say(f"{task.trait.name}: {task.spec.name} done in {time.time() - task.started:.0f} s")

    def _conclude(self, trait: _Trait) -> None:
        with self._noting(trait):
            self._publish(trait)
        if trait.causes:
            self.failures[trait.name] = " ".join(trait.causes.values())
        self.unfinished.remove(trait)

    def _publish(self, trait: _Trait) -> None:
        failure = failures.keep(self.study, trait.name, trait.causes, self.stages)
        for path in report.publish_trait(self.study, trait.name, failure, trait.failed_notebooks):
            self._say(f"{trait.name}: a file that may hold your edits is kept as {path}")

    @contextmanager
    def _noting(self, trait: _Trait, stage: str = "", executed: Path | None = None) -> Iterator[None]:
        """Turn a failure into one of the trait's causes. A full disk would fail every stage, so it stops the run."""
        try:
            yield
        except (InputError, NotebookError, OSError) as error:
            full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
            self.stopped_by = DISK_FULL if full else self.stopped_by
            trait.failed_notebooks += [executed] if executed and not full else []
            if stage not in trait.causes:
                trait.causes[stage] = DISK_FULL if full else str(error)
                self._say(f"{trait.name}: FAILED{stage and f' in {stage}'}. {trait.causes[stage]}")

    def _say(self, line: str) -> None:
        self.bar.write(line, file=sys.stdout)
        sys.stdout.flush()
        self.last_said = time.monotonic()


def _threads(plan: Plan, share: int) -> int:
    """More than its share where the run has the whole machine, so that it takes over the cores of those that end."""
    return min(plan.most_cores, share * MOST_SIDE_BY_SIDE) if plan.cores == machine_cores() else share


def _activity(task: _Task) -> str:
    relay = Path(task.job.environment[RELAY_VARIABLE])
    latest = relay.read_text(encoding="utf-8", errors="ignore") if relay.exists() else ""
    return f"{task.trait.name}: {task.spec.name}{latest and f' ({latest})'}"
