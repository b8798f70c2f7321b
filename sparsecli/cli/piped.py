"""The inputs that come down standard input as a tar stream, each as soon as it is whole."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from tarfile import TarInfo

from sparsecli.cli.folders import is_image, join_slices, warn_of_misnamed
from sparsecli.cli.inputs import STREAM, Input, SuffixSets
from sparsecli.errors import SparsecliError
from sparsecli.io.disk import Scratch, adding_files
from sparsecli.io.names import suffix_of
from sparsecli.io.tars import MemberStream, objection
from sparsecli.runtime.limits import check_size

# A larger member waits on the disk, where it can be read in parts.
_MOST_HELD_BYTES = 2**22


def _save(chunks: Iterable[bytes], path: Path) -> None:
    with adding_files():
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("wb")
    with file:
        file.writelines(chunks)


def _waiting(name: str) -> Input:
    return Input(_shown(name), name, scratch=Scratch())


def _shown(name: str) -> str:
    return f"./{name}" if name == STREAM else name


def _zarr_of(path: PurePosixPath) -> str | None:
    """Return the name of the Zarr image that a member is a part of, if any."""
    return next((str(x) for x in reversed(path.parents) if suffix_of(x) == ".zarr"), None)


def _problem(member: TarInfo) -> SparsecliError | None:
    try:
        check_size(size=member.size if member.issparse() else 0)
    except SparsecliError as error:
        return error
    return SparsecliError(cause) if (cause := objection(member)) else None


def _entries(stream: MemberStream) -> Iterator[Input]:
    """Yield each file that is not hidden, and each Zarr image once its last file has come."""
    image: Input | None = None
    for member, chunks in stream:
        path, problem = PurePosixPath(member.name), _problem(member)
        name, owner = str(path), _zarr_of(path)
        if image and image.relative != owner:
            yield image
            image = None
        is_hidden = any(part.startswith(".") for part in PurePosixPath(owner or name).parts)
        if problem and owner:
            image = Input(owner, owner, problem)
        elif problem:
            yield Input(_shown(name), name, problem)
        elif owner and not is_hidden:
            image = image or _waiting(owner)
            if not image.problem:
                _save(chunks, image.path / path.relative_to(owner))
        elif member.size > _MOST_HELD_BYTES and not is_hidden:
            _save(chunks, (source := _waiting(name)).path)
            yield source
        elif not is_hidden:
            yield Input(_shown(name), name, content=b"".join(chunks))
    if image:
        yield image


def _with_volumes(inputs: Iterator[Input]) -> Iterator[Input]:
    """Hold DICOM files back until the stream leaves their folder, since they come in any order."""
    held: dict[PurePosixPath, list[Input]] = {}
    for source in inputs:
        path = PurePosixPath(source.relative)
        for folder in [each for each in held if each not in path.parents]:
            yield from join_slices(held.pop(folder))
        if source.problem or source.likely_format() != "dicom":
            yield source
            continue
        if source.content is not None:
            content, source = source.content, _waiting(source.relative)
            _save([content], source.path)
        held.setdefault(path.parent, []).append(source)
    for files in held.values():
        yield from join_slices(files)


def _chosen(
    inputs: Iterator[Input], wanted: SuffixSets, warn: Callable[[str], None]
) -> Iterator[Input]:
    wants_images, misnamed, is_empty = any(".png" in each for each in wanted), list[Input](), True
    for source in inputs:
        verdict = wants_images and is_image(source)
        if source.problem or verdict or any(suffix_of(source.relative) in x for x in wanted):
            is_empty = False
            yield source
        elif verdict is None:
            misnamed.append(Input(source.name))
    if misnamed:
        warn_of_misnamed(misnamed[0], len(misnamed), warn)
    if is_empty:
        raise SparsecliError("the tar stream holds nothing to read")


def piped_inputs(head: bytes, wanted: SuffixSets, warn: Callable[[str], None]) -> Iterator[Input]:
    """Yield what a folder would give, and a failure if the stream is cut off or tells of one."""
    stream = MemberStream(head, sys.stdin.buffer)
    try:
        yield from _with_volumes(_chosen(_entries(stream), wanted, warn))
        problem = None
    except (SparsecliError, OSError) as error:
        problem = error
    if stream.failures:
        problem = SparsecliError(
            f"an earlier stage of the pipe failed on {stream.failures} of its inputs"
        )
    if problem:
        yield Input(STREAM, "stdin", problem)
