"""The runner behind every command: it plans, hands out the inputs, and names what failed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain
from typing import Any, TypeVar

from sparsecli.cli.console import Console
from sparsecli.cli.inputs import IMAGES, Input, Partners, Wanted, blaming, listed
from sparsecli.cli.outputs import Product, Target, check_plan, text_in
from sparsecli.cli.report import Report
from sparsecli.cli.settings import Settings, Sides
from sparsecli.cli.tasks import MAIN, Fetched, Files, Outcome, Request, Task, attempt
from sparsecli.errors import ClusterError, MismatchError, OptionError
from sparsecli.io.storage import Draft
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
        """Read a file that serves every input, such as a dictionary."""
        return self.open(name, lambda file: parse(file.data))

    def open(self, name: str, parse: Callable[[Fetched], T]) -> T:
        """The same for an image, which may be a stack that is too large to read."""
        self._shared.append(source := Input(name))
        self.settings.check_standard_input(self._shared)
        with blaming(source):
            return parse(Fetched(source, self._bytes_of(source)))

    def _bytes_of(self, source: Input) -> bytes | None:
        return None if not self.settings.scheduler and source.is_tiff_file() else source.read()

    def inputs(self, wanted: Wanted = (IMAGES,), sides: Sides | None = None) -> list[Input]:
        settings = self.settings
        settings.check_standard_input(self._shared)
        shunned = [settings.out_dir, self.partners.folder if self.partners else None]
        shunned += [name for name, _ in (sides or {}).values()]
        return listed(settings.names, settings.recursive, list(filter(None, shunned)), wanted)

    def each(
        self, task: Task, product: Product | None, inputs: list[Input], sides: Sides | None = None,
        on_done: Callable[[Input, dict[str, Any]], object] | None = None,
    ) -> None:  # fmt: skip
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
        outcomes = self._outcomes(task, unfinished, targets_of)
        for source, outcome, targets in self._written(outcomes, targets_of):
            if self._hear(source, outcome) and on_done:
                on_done(source, outcome.facts)
            self._report.add(source, targets.get(MAIN), outcome)

    def combine(
        self, task: Task, finish: Finish, product: Product, inputs: list[Input],
        whole: Input | None = None,
    ) -> None:  # fmt: skip
        """One output for all inputs; under `--out-dir` one each, unless they form a `whole`."""
        if self.settings.out_dir and whole is None:
            return self.each(partial(_alone, task, finish), product, inputs)
        target = self.settings.target_of(whole or inputs[0], product)
        self._begin(inputs, [("the result", target)])
        if self.settings.keeps(target):
            for source in inputs:
                self._report.add(source, target)
            return
        taken: list[tuple[Input, Outcome]] = []

        def values() -> Iterator[Any]:
            for source, outcome in self._outcomes(task, list(enumerate(inputs)), lambda _: {}):
                value, outcome.value = outcome.value, None
                if not self._hear(source, outcome):
                    self._report.add(source, target, outcome)
                    continue
                if self.settings.report:
                    taken.append((source, outcome))
                yield value

        def finished() -> Files:
            stream = values()
            for first in stream:
                return {MAIN: finish(chain([first], stream), target)}
            return {}

        result = attempt(finished, self.console.progress)
        self._write(result, {MAIN: target})
        subject = inputs[0] if len(inputs) == 1 else Input(", ".join(self.settings.names[:3]))
        if not self._hear(subject, result):
            self.failures = self.total
        for source, outcome in taken:
            outcome.error, outcome.facts = result.error, outcome.facts | result.facts
            outcome.seconds = result.seconds if len(inputs) == 1 else outcome.seconds
            self._report.add(source, target, outcome)

    def _begin(self, inputs: list[Input], plan: Iterable[tuple[object, Target]]) -> None:
        settings, self.total = self.settings, len(inputs)
        reads = [*inputs, *self._shared, *(self.partners.files if self.partners else ())]
        log = Target.at(settings.report, text_in(".jsonl"), None) if settings.report else None
        if log:
            check_plan([("the report", log)], reads, in_place=False, replace=True)
            plan = chain(plan, [("the report", log)])
        check_plan(plan, reads, settings.in_place, settings.force or settings.skip_existing)
        self._report = Report(log)

    def _request(self, targets_of: TargetsOf, index: int, source: Input) -> Request:
        data, partner = self._bytes_of(source), self.partners.of(source) if self.partners else None
        paired = None if partner is None else Fetched(partner, self._bytes_of(partner))
        nodata, axes = self.settings.nodata, self.settings.axes
        return Request(source, data, index, targets_of(source), paired, nodata, axes)

    def _outcomes(
        self, task: Task, inputs: list[tuple[int, Input]], targets_of: TargetsOf
    ) -> Iterator[tuple[Input, Outcome]]:
        """In the order of the inputs, with a bounded number in flight."""
        requests = (partial(self._request, targets_of, *each) for each in inputs)
        progress = self.console.progress if len(inputs) == 1 else None
        outcomes: Any
        if self.settings.scheduler and inputs:
            from sparsecli.cli.cluster import on_cluster

            outcomes = on_cluster(task, requests, self.settings)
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

    def _written(
        self, outcomes: Iterator[tuple[Input, Outcome]], targets_of: TargetsOf
    ) -> Iterator[tuple[Input, Outcome, dict[str, Target]]]:
        """In order, each once it is on the disk. Quick ones wait for the disk side by side."""

        def write(source: Input, outcome: Outcome) -> tuple[Input, Outcome, dict[str, Target]]:
            self._write(outcome, targets := targets_of(source))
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

    def _hear(self, source: Input, outcome: Outcome) -> bool:
        """Pass on what there is to say about an input, and tell whether it went well."""
        if isinstance(outcome.error, OptionError | ClusterError | BrokenPipeError):
            raise outcome.error
        if outcome.error is None:
            for warning in outcome.warnings:
                self.console.warn(f"{source}: {warning}")
            self.console.tell(source, outcome.facts)
            return True
        self.failures += 1
        both = isinstance(outcome.error, MismatchError) and self._shared
        self.console.fail_with(
            outcome.error, f"{source} and {self._shared[0]}" if both else str(source)
        )
        return False

    def status(self) -> int:
        if self.failures and self.total > 1:
            self.console.fail(f"{self.failures} of {self.total} inputs failed")
        return int(self.failures > 0)


def _alone(task: Task, finish: Finish, request: Request) -> Files:
    return {MAIN: finish(iter([task(request)]), request.targets[MAIN])}
