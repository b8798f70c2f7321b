"""All that goes to standard error: failures, warnings, notes and progress."""

import errno
import sys
import threading
import traceback
from contextlib import nullcontext
from typing import Any

import click

from sparsecli.errors import SparsecliError, with_flags

_WAYS_OUT = {
    errno.ENOENT: "check the name",
    errno.EACCES: "check the permissions",
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some space",
    errno.EROFS: "write somewhere else",
}
_SECONDS_BEFORE_BAR = 0.5


def escape_controls(text: str) -> str:
    """Return the text as one line in which nothing can command a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def format_value(value: Any) -> str:
    """Return a fact, or a list or a dictionary of them, as text for people."""
    if isinstance(value, dict):
        texts = {
            key: f"({format_value(x)})" if isinstance(x, dict) else format_value(x)
            for key, x in value.items()
        }
        return ", ".join(map(" ".join, texts.items())) or "none"
    if value is None:
        return "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else escape_controls(str(value))


def explain_error(error: BaseException, name: str | None = None) -> str:
    """Return one line with the file, the cause and the way out."""
    if isinstance(error, SparsecliError):
        cause = with_flags(error.message)
    elif isinstance(error, OSError) and error.strerror:
        name, cause = error.filename or name, error.strerror[0].lower() + error.strerror[1:]
        if error.errno in _WAYS_OUT:
            cause += f"; {_WAYS_OUT[error.errno]}"
    elif isinstance(error, MemoryError):
        cause = "out of memory; use fewer --jobs, or a smaller input"
    else:
        cause = f"unexpected {type(error).__name__} ({error}); -v shows where"
    return f"{name}: {cause}" if name else cause


class Console:
    def __init__(self) -> None:
        self.quiet = self.verbose = False
        self._bar: Any = None
        self._lock = threading.Lock()

    @property
    def is_interactive(self) -> bool:
        return not self.quiet and sys.stderr is not None and sys.stderr.isatty()

    def _say(self, message: str) -> None:
        with self._bar.external_write_mode(sys.stderr) if self._bar is not None else nullcontext():
            click.echo(f"sparsecli: {escape_controls(message)}", err=True)

    def fail(self, message: str) -> None:
        self._say(message)

    def fail_with(self, error: BaseException, name: str | None = None) -> None:
        if self.verbose:
            lines = "".join(traceback.format_exception(error)).splitlines()
            click.echo("\n".join(map(escape_controls, lines)), err=True)
        self.fail(explain_error(error, name))

    def warn(self, message: str) -> None:
        if not self.quiet:
            self._say(f"warning: {message}")

    def show_facts(self, source: object, facts: dict[str, Any]) -> None:
        """Print under `-v` what was found about an input. Tables are left to `--report`."""
        if self.verbose and facts:
            scalars = {key: each for key, each in facts.items() if not isinstance(each, list)}
            self._say(f"{source}: {format_value(scalars)}")

    def progress(self, done: int, total: int, objective: float | None = None) -> None:
        if not self.is_interactive:
            return
        from tqdm import tqdm

        with self._lock:
            if self._bar is None or self._bar.total != total:
                self.clear()
                self._bar = tqdm(
                    total=total,
                    initial=done,
                    leave=False,
                    delay=_SECONDS_BEFORE_BAR,
                    bar_format="{l_bar}{bar}| {n}/{total} [{elapsed}<{remaining}{postfix}]",
                )
            if objective is not None:
                self._bar.set_postfix(objective=f"{objective:.4g}", refresh=False)
            self._bar.update(done - self._bar.n)
            if done == total:
                self.clear()

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def announce_compiling(self) -> None:
        """Have the first compilation, if there is one, explain the wait."""
        if not (self.is_interactive and "numba" in sys.modules):
            return
        from numba.core import event

        unsaid, say = ["compiling for this processor; this happens only once"], self._say

        class Announcer(event.Listener):
            def on_start(self, _: object) -> None:
                while unsaid:
                    say(unsaid.pop())

            def on_end(self, _: object) -> None:
                pass

        event.register("numba:compile", Announcer())
