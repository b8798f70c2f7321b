"""The runner behind every command: it plans, hands out the inputs, and names what failed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain
from typing import Any, TypeVar

from sparsecli.cli.console import Console
from sparsecli.cli.inputs import IMAGES, Input, Partners, SuffixSets, blame_file, list_inputs
from sparsecli.cli.outputs import Product, Target, check_plan, text_product
from sparsecli.cli.report import Report
from sparsecli.cli.settings import Settings, SideOutputs
from sparsecli.cli.tasks import MAIN, Files, InputFile, Outcome, Request, Task, attempt
from sparsecli.errors import ClusterError, MismatchError, OptionError
from sparsecli.io.disk import Draft
from sparsecli.runtime.parallel import job_count, ordered_map

T = TypeVar("T")
# Makes one output of what a task gave for each input.
Finish = Callable[[Iterator[Any], Target], bytes | str]
TargetsOf = Callable[[Input], dict[str, Target]]
_BYTES_IN_FLIGHT = 2**25
# A flush takes milliseconds, which counts only beside work that is as quick.
_WRITERS, _QUICK_SECONDS = 16, 0.1


class Batch:
    def __init__(self, settings: Settings, console: Console) -> None:
        self.settings, self.console = settings, console
        self.total = self.failures = 0
        self.partners: Partners | None = None
        self._shared: list[Input] = []
        self._report = Report(None)

    def load(self, name: str, parse: Callable[[bytes], T]) -> T:
        """Return what `parse` makes of a file that serves every input, such as a dictionary."""
        return self.open(name, lambda file: parse(file.data))

    def open(self, name: str, parse: Callable[[InputFile], T]) -> T:
        """Return the same as `load`, for a file that may be too large to read whole."""
        source = Input(name)
        self._shared.append(source)
        self.settings.check_standard_input(self._shared)
        with blame_file(source):
            return parse(InputFile(source, self._content(source)))

    def _content(self, source: Input) -> bytes | None:
        """Return the input's bytes, or None if the task can read them from the disk itself."""
        return None if source.is_regular_file() and not self.settings.scheduler else source.read()

    def inputs(
        self, wanted: SuffixSets = (IMAGES,), sides: SideOutputs | None = None
    ) -> list[Input]:
        """Return the files to work on. No folder of outputs or partners is searched for them."""
        settings = self.settings
        settings.check_standard_input(self._shared)
        skipped = [settings.out_dir, self.partners.folder if self.partners else None]
        skipped += [name for name, _ in (sides or {}).values()]
        folders = list(filter(None, skipped))
        return list_inputs(settings.names, settings.recursive, folders, wanted, self.console.warn)

    def each(
        self,
        task: Task,
        product: Product | None,
        inputs: list[Input],
        sides: SideOutputs | None = None,
        on_done: Callable[[Input, dict[str, Any]], object] | None = None,
    ) -> None:
        """Write the `Files` that `task` makes of each input. `on_done` gets the facts found."""

        @lru_cache(maxsize=256)  # Each is asked for when its work starts, and again when it ends.
        def targets_of(source: Input) -> dict[str, Target]:
            if product is None or source.problem:
                return {}
            return self.settings.targets_of(source, product, sides or {}, len(inputs) > 1)

        self._begin(inputs, ((each, one) for each in inputs for one in targets_of(each).values()))
        unfinished = []
        for index, source in enumerate(inputs):
            targets = targets_of(source) if self.settings.skip_existing else {}
            if targets and all(map(self.settings.keeps, targets.values())):
                self._report.add(source, targets[MAIN])
            else:
                unfinished.append((index, source))
        outcomes = self._run(task, unfinished, targets_of)
        for source, outcome, targets in self._write_all(outcomes, targets_of):
            if self._announce(source, outcome) and on_done:
                on_done(source, outcome.facts)
            self._report.add(source, targets.get(MAIN), outcome)

    def combine(
        self,
        task: Task,
        finish: Finish,
        product: Product,
        inputs: list[Input],
        whole: Input | None = None,
    ) -> None:
        """Write one output for all inputs, or in `--out-dir` one each if they are no `whole`."""
        if self.settings.out_dir and whole is None:
            return self.each(partial(_finish_alone, task, finish), product, inputs)
        target = self.settings.target_of(whole or inputs[0], product)
        self._begin(inputs, [("the result", target)])
        if self.settings.keeps(target):
            for source in inputs:
                self._report.add(source, target)
            return
        succeeded: list[tuple[Input, Outcome]] = []

        def values() -> Iterator[Any]:
            for source, outcome in self._run(task, list(enumerate(inputs)), lambda _: {}):
                value, outcome.value = outcome.value, None
                if not self._announce(source, outcome):
                    self._report.add(source, target, outcome)
                    continue
                if self.settings.report:
                    succeeded.append((source, outcome))
                yield value

        def make_output() -> Files:
            target.require_writable()
            stream = values()
            for first in stream:
                return {MAIN: finish(chain([first], stream), target)}
            return {}

        result = attempt(make_output, self.console.progress)
        self._write(result, {MAIN: target})
        subject = inputs[0] if len(inputs) == 1 else Input(", ".join(self.settings.names[:3]))
        if not self._announce(subject, result):
            self.failures = self.total
        for source, outcome in succeeded:
            outcome.error, outcome.facts = result.error, outcome.facts | result.facts
            outcome.seconds = result.seconds if len(inputs) == 1 else outcome.seconds
            self._report.add(source, target, outcome)

    def _begin(self, inputs: list[Input], plan: Iterable[tuple[object, Target]]) -> None:
        """Check that no output would overwrite what it should not, and start the report."""
        settings, self.total = self.settings, len(inputs)
        reads = [*inputs, *self._shared, *(self.partners.files if self.partners else ())]
        log = Target.at(settings.report, text_product(".jsonl"), None) if settings.report else None
        if log:
            check_plan([("the report", log)], reads, in_place=False, replace=True)
            plan = chain(plan, [("the report", log)])
        check_plan(plan, reads, settings.in_place, settings.force or settings.skip_existing)
        self._report = Report(log)

    def _make_request(self, targets_of: TargetsOf, index: int, source: Input) -> Request:
        for target in targets_of(source).values():
            if not self.settings.keeps(target):
                target.require_writable()
        content, partner = self._content(source), None
        if self.partners:
            match = self.partners.find(source)
            partner = InputFile(match, self._content(match))
        nodata, axes = self.settings.nodata, self.settings.axes
        return Request(source, content, index, targets_of(source), partner, nodata, axes)

    def _run(
        self, task: Task, inputs: list[tuple[int, Input]], targets_of: TargetsOf
    ) -> Iterator[tuple[Input, Outcome]]:
        """Yield the task's outcomes in the order of the inputs, with a bounded number in flight."""
        requests = (partial(self._make_request, targets_of, *each) for each in inputs)
        progress = self.console.progress if len(inputs) == 1 else None
        outcomes: Any
        if self.settings.scheduler and inputs:
            from sparsecli.cli.cluster import run_on_cluster

            outcomes = run_on_cluster(task, requests, self.settings)
        else:
            # Large files keep the threads busy with their tiles, and need the memory.
            largest = max((source.size() for _, source in inputs), default=0)
            ahead = max(2, min(3 * job_count(), _BYTES_IN_FLIGHT // (largest + 1)))
            outcomes = ordered_map(
                lambda request: attempt(lambda: task(request()), progress), requests, ahead
            )
        with closing(outcomes):
            for done, (_, source) in enumerate(inputs, 1):
                yield source, next(outcomes)
                self.console.progress(done, len(inputs))

    def _write_all(
        self, outcomes: Iterator[tuple[Input, Outcome]], targets_of: TargetsOf
    ) -> Iterator[tuple[Input, Outcome, dict[str, Target]]]:
        """Yield each outcome in order, once it is written. Quick ones are written side by side."""

        def write(source: Input, outcome: Outcome) -> tuple[Input, Outcome, dict[str, Target]]:
            targets = targets_of(source)
            self._write(outcome, targets)
            return source, outcome, targets

        pending = deque[Future]()
        with ThreadPoolExecutor(_WRITERS) as writers:
            for source, outcome in outcomes:
                quick = outcome.error is None and outcome.seconds < _QUICK_SECONDS
                pending.append(writers.submit(write, source, outcome))
                while pending and (not quick or len(pending) > _WRITERS or pending[0].done()):
                    yield pending.popleft().result()
            yield from (each.result() for each in pending)

    def _write(self, outcome: Outcome, targets: dict[str, Target]) -> None:
        files, outcome.value = outcome.value or {}, None
        try:
            for role, target in targets.items():
                if role in files and not self.settings.keeps(target):
                    target.write(files[role])
        except OSError as error:
            outcome.error = error
        finally:
            for draft in (each for each in files.values() if isinstance(each, Draft)):
                draft.close()

    def _announce(self, source: Input, outcome: Outcome) -> bool:
        """Print what there is to say about an input, and return whether it went well."""
        if isinstance(outcome.error, OptionError | ClusterError | BrokenPipeError):
            raise outcome.error
        if outcome.error is None:
            for warning in outcome.warnings:
                self.console.warn(f"{source}: {warning}")
            self.console.show_facts(source, outcome.facts)
            return True
        self.failures += 1
        name = str(source)
        if isinstance(outcome.error, MismatchError) and self._shared:
            name += f" and {self._shared[0]}"
        self.console.fail_with(outcome.error, name)
        return False

    def status(self) -> int:
        """Return the exit status, and say how many inputs failed if there were several."""
        if self.failures and self.total > 1:
            self.console.fail(f"{self.failures} of {self.total} inputs failed")
        return 1 if self.failures else 0


def _finish_alone(task: Task, finish: Finish, request: Request) -> Files:
    """Return the output that `finish` makes of just one input."""
    return {MAIN: finish(iter([task(request)]), request.targets[MAIN])}
