"""Handing a batch's orders to threads or to a cluster, with a bounded number in flight."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from sparsecli.cli.console import Console
from sparsecli.cli.folders import Partners
from sparsecli.cli.inputs import Input
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import InputFile, Order, Outcome, Request, Task, attempt
from sparsecli.errors import SparsecliError
from sparsecli.runtime.parallel import BYTES_IN_FLIGHT, most_ahead, ordered_map

# On a cluster, a larger file is shared out in blocks.
_MOST_SENT_BYTES = 2**24


class Dispatch(NamedTuple):
    """`listed` are all the inputs, or none if a tar stream brings them. `shared` serve them all."""

    settings: Settings
    console: Console
    listed: list[Input]
    shared: list[Input]
    partners: Partners | None

    def _make_request(self, order: Order, stays: bool) -> Request:
        """Return the order's request, which has all of its bytes unless it `stays` here."""
        settings, (number, source, targets) = self.settings, order
        for target in targets.values():
            if not settings.keeps(target):
                target.require_writable()
        file = InputFile.of(source, stays)
        partner = InputFile.of(self.partners.find(source), stays) if self.partners else None
        options = settings.nodata, settings.axes, settings.recipe
        return Request(file.source, file.content, number, targets, partner, *options)

    def _stays(self, order: Order, in_blocks: bool) -> bool:
        """Return whether a cluster is not to get the whole file, but at most its blocks."""
        files = [order.source, *self.shared]
        with suppress(SparsecliError):  # A missing partner is named when its turn comes.
            files += [self.partners.find(order.source)] if self.partners else []
        if any(each.is_many_files() for each in files):
            return True
        return in_blocks and (len(self.listed) == 1 or order.source.size() > _MOST_SENT_BYTES)

    def run(
        self, task: Task, orders: Iterator[Order], in_blocks: bool = False
    ) -> Iterator[tuple[Order, Outcome]]:
        """Yield each order's outcome in turn. A task that works `in_blocks` uses the engine."""
        if (first := next(orders, None)) is None:
            return
        started = deque[Order]()

        def start(order: Order) -> tuple[Callable[[], Request], bool]:
            started.append(order)
            stays = not self.settings.scheduler or self._stays(order, in_blocks)
            return partial(self._make_request, order, stays), stays

        requests = map(start, chain([first], orders))
        progress = self.console.progress if len(self.listed) == 1 else None
        outcomes: Any
        if self.settings.scheduler:
            from sparsecli.cli.cluster import run_on_cluster

            outcomes = run_on_cluster(task, requests, self.settings, progress)
        else:
            # Large files keep the threads busy with their tiles, and need the memory.
            sizes = (
                BYTES_IN_FLIGHT if x.is_many_files() else x.size()
                for x in self.listed or [first.source]
            )
            ahead = most_ahead(max(sizes) + 1)
            outcomes = ordered_map(
                lambda request: attempt(lambda: task(request[0]()), progress), requests, ahead
            )
        with closing(outcomes):
            for outcome in outcomes:
                yield (order := started.popleft()), outcome
                if self.listed:
                    self.console.progress(order.number + 1, len(self.listed))
        self.console.clear()
