"""Run a study's notebooks for each trait, skipping what has not changed."""

import json
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from gptools.errors import InputError
from gptools.files import atomic, remove
from gptools.parallel import CORES_VARIABLE, cores
from gptools.progress import RELAY_VARIABLE
from gptools.study import layout, report, results
from gptools.study.check import check_stage_files, refuse_results_as_inputs
from gptools.study.estimate import time_notice
from gptools.study.execute import NotebookError, NotebookRun
from gptools.study.inputs import Study
from gptools.study.stage import BATCH_VARIABLE
from gptools.study.stages import STAGES, StageSpec, with_needs

THREAD_VARIABLES = (CORES_VARIABLE, "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def run_study(study: Study, *, traits: Iterable[str] = (), stages: Iterable[str] = ()) -> dict[str, str]:
    """Run the stages, and those that they need, for the traits; by default all. Return each failed trait's cause."""
    specs = with_needs(list(stages) or STAGES)
    with _locked(study):
        results.index_shelf(study).check_free([layout.INDEX, *layout.ALL_TRAITS])
        chosen = list(dict.fromkeys(study.trait_named(name) for name in traits)) or study.traits
        _ = study.traits, study.split  # Settled once, before any trait: a fault in them stops all.
        refuse_results_as_inputs(study, chosen)
        if study.parameters.model_settings == "paper":
            print(time_notice(study, len(chosen), [spec.name for spec in specs]), flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            run = _Run(study, specs, chosen, Path(scratch))
            try:
                run.all_traits()
            finally:
                report.publish_index(study, chosen, run.failures)
    return run.failures


@contextmanager
def _locked(study: Study) -> Iterator[None]:
    _ = study.input_hashes  # A missing file is reported before any folder is made.
    study.internal.mkdir(parents=True, exist_ok=True)
    lock = FileLock(study.internal / "run.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {study.output}. Wait for it, or use another --output.") from None
    try:
        yield
    finally:
        lock.release()


class _Run:
    """Traits run side by side, each in its own kernels, and share the cores between them."""

    def __init__(self, study: Study, specs: list[StageSpec], traits: list[str], scratch: Path) -> None:
        self.study, self.specs, self.traits, self.scratch = study, specs, traits, scratch
        self.failures: dict[str, str] = {}
        self.unfinished = set(traits)
        self.running: dict[str, tuple[str, NotebookRun, Path]] = {}
        self.stopping = threading.Event()
        line = "{l_bar}{bar:20}| {n_fmt}/{total_fmt} notebooks [{elapsed}]{postfix}"
        self.bar = tqdm(total=len(traits) * len(specs), bar_format=line, disable=None, leave=False, dynamic_ncols=True)

    def all_traits(self) -> None:
        with self.bar, ThreadPoolExecutor(min(cores(), len(self.traits))) as pool:
            futures = [pool.submit(self._trait, trait) for trait in self.traits]
            try:
                while wait(futures, timeout=0.5).not_done:
                    self.bar.set_postfix_str(" | ".join(self._activity()))
            except KeyboardInterrupt:
                self.stopping.set()
                while wait(futures, timeout=0.1).not_done:
                    for _, notebook, _ in list(self.running.values()):
                        notebook.kill()
                raise
            for future in futures:
                future.result()

    def _activity(self) -> Iterator[str]:
        for trait, (stage, _, relay) in list(self.running.items()):
            yield f"{trait}: {relay.read_text(encoding='utf-8', errors='ignore') or stage}"

    def _trait(self, trait: str) -> None:
        if self.stopping.is_set():
            return
        causes: dict[str, str] = {}
        scratch = self.scratch / str(self.traits.index(trait))
        with self._noting(trait, causes):
            self.study.check_trait(trait)
            check_stage_files(self.study, trait, self.specs)
            self._publish(trait)  # What no longer holds goes first, so that an interrupted run shows none of it.
        for spec in self.specs:
            needed = {"", *(need.name for need in with_needs(spec.needs))}
            if not needed & set(causes) and not self.stopping.is_set():
                with self._noting(trait, causes, spec.name):
                    self._say(f"{trait}: {spec.name} {self._stage(trait, spec, scratch / spec.notebook)}")
            self.bar.update()
        if self.stopping.is_set():
            causes = {"": "The run was interrupted; the next one goes on from here."}
        with self._noting(trait, causes):
            failed = [scratch / STAGES[name].notebook for name in causes if name]
            self._publish(trait, " ".join(causes.values()), failed)
        if causes:
            self.failures[trait] = " ".join(causes.values())
        self.unfinished.discard(trait)

    @contextmanager
    def _noting(self, trait: str, causes: dict[str, str], stage: str = "") -> Iterator[None]:
        """Turn a failure into an entry of `causes`, by its stage; one that concerns the whole trait has none."""
        try:
            yield
        except (InputError, NotebookError, OSError) as error:
            if stage not in causes and not self.stopping.is_set():
                causes[stage] = str(error)
                self._say(f"{trait}: FAILED{stage and f' in {stage}'}. {error}")

    def _stage(self, trait: str, spec: StageSpec, executed: Path) -> str:
        study = self.study
        if reason := spec.skip_reason(study, trait):
            return f"skipped. {reason}"
        if spec.name in results.batch_results(study, trait):
            return "is up to date"
        folder, source, started = results.batch_folder(study, trait, spec.name), spec.notebook_path(study), time.time()
        remove(folder)
        source_digest, relay = results.notebook_digest(source), executed.with_suffix(".progress")
        relay.parent.mkdir(exist_ok=True)
        relay.touch()
        share = str(max(1, cores() // len(self.unfinished)))
        environment = dict.fromkeys(THREAD_VARIABLES, share) | {BATCH_VARIABLE: "1", RELAY_VARIABLE: str(relay)}
        notebook = NotebookRun(environment, source.parent)
        self.running[trait] = spec.name, notebook, relay
        try:
            notebook.execute(source, executed, {"study": str(study.path), "trait": trait, "overrides": study.overrides})
        finally:
            del self.running[trait]
        result = results.Result.read(folder)
        if not result:
            raise InputError(f"{source} ended without calling `stage.finish`, so it saved nothing.")
        if result.fingerprint != spec.fingerprint(study, trait):
            raise InputError("The study's files changed while it was running. Run it again.")
        content = json.loads(executed.read_bytes())
        content["metadata"]["gptools"] = {"source": source_digest}
        with atomic(folder / results.EXECUTED) as draft:
            draft.write_text(json.dumps(content, indent=1), encoding="utf-8")
        return f"done in {time.time() - started:.0f} s"

    def _publish(self, trait: str, failure: str = "", failed_notebooks: Iterable[Path] = ()) -> None:
        for path in report.publish_trait(self.study, trait, failure, failed_notebooks):
            self._say(f"{trait}: a file that you had edited is kept as {path}")

    def _say(self, line: str) -> None:
        self.bar.write(line, file=sys.stdout)
        sys.stdout.flush()
