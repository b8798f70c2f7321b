"""Writing what tasks have made: to their files, side by side, or in turn to a tar stream."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from sparsecli.cli.outputs import Target
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import Order, Outcome
from sparsecli.io.disk import Draft

if TYPE_CHECKING:
    from sparsecli.cli.members import Members

# A flush takes milliseconds, which counts only beside work that is as quick.
_WRITERS, _QUICK_SECONDS = 16, 0.1


class Delivery:
    def __init__(self, settings: Settings, members: "Members | None" = None) -> None:
        self._settings, self._members = settings, members

    def write(self, outcome: Outcome, targets: dict[str, Target]) -> None:
        """Write an outcome's files. If that fails, so does the outcome."""
        files, outcome.value = outcome.value or {}, None
        try:
            for role, whole in ((x, target) for x, target in targets.items() if x in files):
                contents = files[role] if whole.slices else [files[role]]
                for target, data in zip(whole.files(), contents, strict=True):
                    if self._members and target.member:
                        self._members.add(target, data)
                    elif not self._settings.keeps(target):
                        target.write(data)
        except Exception as error:
            outcome.error = error
        finally:
            for draft in (each for each in files.values() if isinstance(each, Draft)):
                draft.close()

    def write_all(
        self, outcomes: Iterator[tuple[Order, Outcome]]
    ) -> Iterator[tuple[Order, Outcome]]:
        """Yield each outcome in order, once it is written. Quick ones are written side by side."""

        def write(order: Order, outcome: Outcome) -> tuple[Order, Outcome]:
            self.write(outcome, order.targets)
            return order, outcome

        if self._members:
            yield from (write(*each) for each in outcomes)
            return
        pending = deque[Future]()
        with ThreadPoolExecutor(_WRITERS) as writers:
            for order, outcome in outcomes:
                quick = outcome.error is None and outcome.seconds < _QUICK_SECONDS
                pending.append(writers.submit(write, order, outcome))
                while pending and (not quick or len(pending) > _WRITERS or pending[0].done()):
                    yield pending.popleft().result()
            yield from (each.result() for each in pending)
