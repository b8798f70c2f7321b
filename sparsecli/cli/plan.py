"""The checks that nothing is lost by writing to the targets."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from sparsecli.cli.inputs import STREAM, Input, file_identity
from sparsecli.cli.outputs import Target
from sparsecli.errors import OptionError, verbatim

_IGNORES_CASE = sys.platform in ("darwin", "win32")


class Plan:
    """The targets so far. `replace` allows derived names that exist."""

    def __init__(self, reads: Iterable[Input], in_place: bool, replace: bool) -> None:
        self._reads = list(reads)
        self._identities = {identity for each in self._reads for identity in each.identities()}
        self._in_place, self._replace = in_place, replace
        self._claimed: dict[tuple[bool, str], str] = {}

    def _claim(self, owner: object, target: Target) -> None:
        place = target.name if target.piped else os.path.realpath(target.name)
        key = (target.member, place.casefold() if _IGNORES_CASE else place)
        if key in self._claimed:
            raise OptionError(
                f"{verbatim(self._claimed[key])} and {verbatim(owner)} would both be written to "
                f"{verbatim(target)}; rename one, or run them apart"
            )
        self._claimed[key] = str(owner)

    def _is_read(self, target: Target) -> bool:
        """Return whether it is an input, or a folder that holds one."""
        if file_identity(target.name) in self._identities:
            return True
        place = Path(target.name).resolve()
        return place.is_dir() and any(place in x.path.resolve().parents for x in self._reads)

    def add(self, entries: Iterable[tuple[object, Target]]) -> None:
        """Refuse targets that collide, or would replace a file unasked. Each has what it is for."""
        existing = []
        for owner, target in ((owner, x) for owner, whole in entries for x in whole.files()):
            if target.piped and not (target.member or target.name == STREAM):
                continue
            self._claim(owner, target)
            if not target.exists():
                continue
            if self._is_read(target):
                if not (self._in_place and file_identity(target.name) in self._identities):
                    raise OptionError(
                        f"{verbatim(target)} is also an input; only --in-place replaces one"
                    )
            elif target.derived and not self._replace:
                existing.append(target.name)
        if existing:
            more = f" and {len(existing) - 1} more exist" if len(existing) > 1 else " exists"
            raise OptionError(
                f"{verbatim(existing[0])}{more} already; give --force or --skip-existing"
            )
