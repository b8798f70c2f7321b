"""Turning the names on a command line into inputs."""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from sparsecli.cli.folders import join_slices, list_folder
from sparsecli.cli.inputs import STREAM, Input, SuffixSets, is_folder
from sparsecli.errors import SparsecliError
from sparsecli.io.names import SIGNATURE_BYTES, is_tar


def _standard_input(wanted: SuffixSets, warn: Callable[[str], None]) -> Iterable[Input]:
    head = sys.stdin.buffer.read(SIGNATURE_BYTES)
    if not is_tar(head):
        return [Input(STREAM, "stdin", content=head)]
    from sparsecli.cli.piped import piped_inputs

    return piped_inputs(head, wanted, warn)


def list_inputs(
    names: Iterable[str],
    recursive: bool,
    skipped: list[str],
    wanted: SuffixSets,
    warn: Callable[[str], None],
) -> list[Input] | Iterator[Input]:
    """Return the files that are named or in named folders: a list, unless a tar stream has some."""
    runs: list[Iterable[Input]] = []
    for name in names:
        if is_folder(name):
            hint = "" if recursive else "; --recursive looks in subfolders"
            nothing = SparsecliError(f"the folder holds nothing to read{hint}")
            found = join_slices(list_folder(name, recursive, skipped, wanted, warn))
            runs.append(found or [Input(name, "", nothing)])
        elif name == STREAM:
            runs.append(_standard_input(wanted, warn))
        else:
            runs.append([Input(name, Path(name).absolute().name)])
    inputs = chain.from_iterable(runs)
    return list(inputs) if all(isinstance(each, list) for each in runs) else inputs
