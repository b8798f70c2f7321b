"""The runner behind every command: it plans, hands out the inputs, and names what failed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from sparsecli.cli.console import Console
from sparsecli.cli.delivery import Delivery
from sparsecli.cli.dispatch import Dispatch
from sparsecli.cli.folders import Partners
from sparsecli.cli.inputs import IMAGES, STREAM, Input, SuffixSets, blame_file, is_folder
from sparsecli.cli.listing import list_inputs
from sparsecli.cli.outputs import IMAGE, Product, Target, text_product
from sparsecli.cli.plan import Plan
from sparsecli.cli.report import Report
from sparsecli.cli.settings import Settings, SideOutputs
from sparsecli.cli.tasks import MAIN, Files, InputFile, Order, Outcome, Request, Task, attempt
from sparsecli.errors import ClusterError, MismatchError, OptionError, SparsecliError
from sparsecli.io.names import VOLUME_FORMATS

T = TypeVar("T")
# Makes one output of what a task gave for each input.
Finish = Callable[[Iterator[Any], Target], bytes | str]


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
            stays = source.is_many_files() or not self.settings.scheduler
            return parse(InputFile.of(source, stays))

    def inputs(
        self,
        wanted: SuffixSets = (IMAGES,),
        sides: SideOutputs | None = None,
        by_slice: bool = False,
    ) -> Iterable[Input]:
        """Return the files to work on: a list, unless a tar stream brings them one by one.

        No folder of outputs or partners is searched for them. A DICOM volume is one, unless it is
        wanted `by_slice` or has a partner for each slice.
        """
        settings, partners = self.settings, self.partners
        settings.check_standard_input(self._shared)
        skipped = [settings.out_dir, partners.folder if partners else None]
        skipped += [name for name, _ in (sides or {}).values()]
        folders = list(filter(None, skipped))
        found = list_inputs(settings.names, settings.recursive, folders, wanted, self.console.warn)
        if settings.in_place and not isinstance(found, list):
            raise OptionError("the files of a tar stream have no place for --in-place")

        def files_of(source: Input) -> Iterable[Input]:
            is_split = by_slice or (partners and partners.are_by_slice(source))
            return source.slices if source.slices and is_split else [source]

        apart = chain.from_iterable(map(files_of, found))
        return list(apart) if isinstance(found, list) else apart

    def _are_many(self, inputs: Iterable[Input], product: Product | None) -> bool:
        """Return whether the outputs form a folder. On standard output a folder stays one."""
        settings = self.settings
        if not isinstance(inputs, list) or sum(not each.problem for each in inputs) > 1:
            return True
        if not settings.to_standard_output or product is None:
            return False
        if inputs[0].is_many_files() and len(inputs) == 1:
            return product is IMAGE and settings.format not in set(VOLUME_FORMATS) - {"zarr"}
        return len(inputs) > 1 or settings.format == "zarr" or any(map(is_folder, settings.names))

    def each(
        self,
        task: Task,
        product: Product | None,
        inputs: Iterable[Input],
        sides: SideOutputs | None = None,
        on_done: Callable[[Input, dict[str, Any]], object] | None = None,
    ) -> None:
        """Write the `Files` that `task` makes of each input. `on_done` gets the facts found."""
        settings = self.settings
        if not isinstance(inputs, list) and product and settings.output not in (None, STREAM):
            inputs = list(islice(inputs, 3))  # One may be the stream's failure.
        many, members, claims = self._are_many(inputs, product), None, []
        if many and product and settings.to_standard_output:
            from sparsecli.cli.members import Members

            members, claims = Members(), [("the tar stream", Target.at(STREAM, product, None))]

        def targets_of(source: Input) -> dict[str, Target]:
            if product is None or source.problem:
                return {}
            return settings.targets_of(source, product, sides or {}, many)

        listed = inputs if isinstance(inputs, list) else []
        entries = ((source, one) for source in listed for one in targets_of(source).values())
        plan = self._begin(listed, chain(claims, entries))

        def orders() -> Iterator[Order]:
            for number, source in enumerate(inputs):
                order = Order(number, source, targets_of(source))
                if not listed:
                    order = self._admit(order, plan)
                if order.targets and all(map(settings.keeps, order.targets.values())):
                    self._report.add(source, order.targets[MAIN])
                else:
                    yield order

        outcomes = self._dispatch(listed).run(task, orders(), in_blocks=product is IMAGE)
        for (_, source, targets), outcome in Delivery(settings, members).write_all(outcomes):
            if self._announce(source, outcome) and on_done:
                on_done(source, outcome.facts)
            self._report.add(source, targets.get(MAIN), outcome)
        if members:
            members.finish(self.failures)

    def _admit(self, order: Order, plan: Plan) -> Order:
        """Return the order of a stream's member, which fails alone if its targets are taken."""
        self.total += 1
        try:
            plan.add((order.source, target) for target in order.targets.values())
        except OptionError as error:
            return Order(
                order.number, replace(order.source, problem=SparsecliError(error.message)), {}
            )
        return order

    def combine(
        self,
        task: Task,
        finish: Finish,
        product: Product,
        inputs: Iterable[Input],
        whole: Input | None = None,
    ) -> None:
        """Write one output for all inputs, or in `--out-dir` one each if they are no `whole`."""
        if self.settings.out_dir and whole is None:
            return self.each(partial(_finish_alone, task, finish), product, inputs)
        listed = inputs if isinstance(inputs, list) else []
        subject = listed[0] if len(listed) == 1 else Input(", ".join(self.settings.names[:3]))
        target = self.settings.target_of(whole or (listed or [subject])[0], product)
        plan = self._begin(listed, [("the result", target)])
        if self.settings.keeps(target):
            for source in inputs:
                self._report.add(source, target)
            return
        succeeded: list[tuple[Input, Outcome]] = []

        def values() -> Iterator[Any]:
            orders = (Order(number, source, {}) for number, source in enumerate(inputs))
            admitted = orders if listed else (self._admit(each, plan) for each in orders)
            for (_, source, _), outcome in self._dispatch(listed).run(task, admitted):
                value, outcome.value = outcome.value, None
                if not self._announce(source, outcome):
                    self._report.add(source, target, outcome)
                    continue
                if self.settings.report:
                    succeeded.append((Input(source.name), outcome))
                yield value

        def make_output() -> Files:
            target.require_writable()
            stream = values()
            for first in stream:
                return {MAIN: finish(chain([first], stream), target)}
            return {}

        result = attempt(make_output, self.console.progress)
        Delivery(self.settings).write(result, {MAIN: target})
        if not self._announce(subject, result):
            self.failures = self.total or 1
        for source, outcome in succeeded:
            outcome.error, outcome.facts = result.error, outcome.facts | result.facts
            outcome.seconds = result.seconds if self.total == 1 else outcome.seconds
            self._report.add(source, target, outcome)

    def _begin(self, inputs: list[Input], entries: Iterable[tuple[object, Target]]) -> Plan:
        """Check that no output would overwrite what it should not, and start the report."""
        settings, self.total = self.settings, len(inputs)
        reads = [*inputs, *self._shared, *(self.partners.files if self.partners else ())]
        reads += [Input(STREAM)] * (STREAM in settings.names)
        log = Target.at(settings.report, text_product(".jsonl"), None) if settings.report else None
        if log:
            Plan(reads, in_place=False, replace=True).add([("the report", log)])
            entries = chain(entries, [("the report", log)])
        plan = Plan(reads, settings.in_place, settings.force or settings.skip_existing)
        plan.add(entries)
        self._report = Report(log)
        return plan

    def _dispatch(self, listed: list[Input]) -> Dispatch:
        return Dispatch(self.settings, self.console, listed, self._shared, self.partners)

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
