"""The inputs that a folder holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath, PurePosixPath

from sparsecli.cli.inputs import IMAGES, Identity, Input, SuffixSets, file_identity, is_folder
from sparsecli.errors import SparsecliError, verbatim
from sparsecli.io.names import READABLE, SHARED_SUFFIXES, suffix_of

# It lists a disc's DICOM files, and is one itself.
_INDEX = "DICOMDIR"


def visible_entries(folder: Path) -> list[Path]:
    """Return what is in a folder and not hidden, in the order of the names."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _walk(
    folder: Path, under: str, recursive: bool, skipped: set[Identity | None]
) -> Iterator[Input]:
    try:
        entries = visible_entries(folder)
    except OSError as error:
        yield Input(str(folder), under or folder.name, error)
        return
    for entry in entries:
        if not is_folder(str(entry)):
            yield Input(str(entry), under + entry.name)
        elif recursive and (identity := file_identity(entry)) not in skipped:
            # Skipping the folders above ends any loop of links.
            yield from _walk(entry, f"{under}{entry.name}/", True, skipped | {identity})


def is_image(source: Input) -> bool | None:
    """Return whether a folder's entry is an image, or None if it is one under a misleading name.

    An image may have no suffix, or a number as DICOM does. One with another may be a backup.
    """
    if (suffix := suffix_of(source.relative)) in IMAGES or source.is_many_files():
        return True
    if PurePath(source.relative).name == _INDEX or source.signature() not in READABLE:
        return False
    return True if not suffix or suffix in SHARED_SUFFIXES else None


def warn_of_misnamed(first: Input, count: int, warn: Callable[[str], None]) -> None:
    more = f" and {count - 1} more images" if count > 1 else ""
    warn(f"left out {first}{more}, for want of an image suffix")


def _volume(slices: list[Input], is_alone: bool) -> Input:
    """Return the input of these slices. The only volume in a folder has that folder's name."""
    first = min(slices, key=lambda each: each.relative)
    name, stem = first.name, first.stem
    if is_alone:
        name, under = str(PurePath(first.name).parent), str(PurePosixPath(first.relative).parent)
        is_member = first.scratch is not None
        stem = under if under != "." else "stdin" if is_member else Path(name).resolve().name
    return Input(first.name if name == "." else name, f"{stem}.dcm", slices=tuple(slices))


def join_slices(inputs: list[Input]) -> list[Input]:
    """Return the inputs, with each folder's DICOM slices of one volume as one."""
    by_folder, joined = defaultdict(list), dict[Input, Input]()
    for each in inputs:
        if each.likely_format() == "dicom" and each.is_regular_file():
            by_folder[PurePath(each.relative).parent].append(each)
    for files in (each for each in by_folder.values() if len(each) > 1):
        try:
            from sparsecli.io.formats.dicom.slices import find_volumes
        except ModuleNotFoundError:  # Each file then says what to install.
            break
        volumes = find_volumes([each.path for each in files])
        for numbers in volumes:
            slices = [files[at] for at in numbers]
            joined |= dict.fromkeys(slices, _volume(slices, len(volumes) == 1))
    return list(dict.fromkeys(joined.get(each, each) for each in inputs))


def list_folder(
    name: str | Path,
    recursive: bool,
    skipped: Iterable[str] = (),
    wanted: SuffixSets = (IMAGES,),
    warn: Callable[[str], None] | None = None,
) -> list[Input]:
    """Return the folder's files of the first `wanted` set that it has, but none in `skipped`."""
    identities = {file_identity(Path(each)) for each in (name, *skipped)}
    everything = list(_walk(Path(name), "", recursive, identities))
    for suffixes in wanted:
        images = {each: is_image(each) for each in everything} if ".png" in suffixes else {}
        if warn and (misnamed := [each for each, verdict in images.items() if verdict is None]):
            warn_of_misnamed(misnamed[0], len(misnamed), warn)
        found = [
            x for x in everything if x.problem or images.get(x) or suffix_of(x.name) in suffixes
        ]
        if found:
            return found
    return []


def _key(source: Input) -> str:
    """A microscope's file `x.czi` gives `x.ome.tif`."""
    return source.stem.removesuffix(".ome")


class Partners:
    """The files of a second folder, such as masks, matched to inputs by stem."""

    def __init__(self, folder: str, role: str, recursive: bool) -> None:
        self.folder, self._role = folder, role
        self.files = join_slices(list_folder(folder, recursive))
        self._by_stem, self._volumes = defaultdict(list), dict[Input, Input]()
        for each in self.files:
            for file in (each, *each.slices):
                if file is each or _key(file) != _key(each):
                    self._by_stem[_key(file)].append(file)
                self._volumes[file] = each

    def _matches(self, source: Input) -> list[Input]:
        stem = _key(source)
        found = self._by_stem.get(stem) or self._by_stem.get(PurePath(stem).name, [])
        return [each for each in found if each.relative == source.relative] or found

    def are_by_slice(self, source: Input) -> bool:
        """Return whether a DICOM volume's partners are separate files, one for each slice."""
        found = self._matches(source.slices[0]) if source.slices else []
        return bool(found) and not self._volumes[found[0]].slices

    def find(self, source: Input) -> Input:
        """Return the one file with the input's stem, in the same subfolder or else at the top."""
        found = self._matches(source)
        if not found and source.slices:
            found = [self._volumes[each] for each in self._matches(source.slices[0])]
        if not found and len(self.files) == 1 and (self.files[0].slices or source.slices):
            found = self.files
        if not found:
            raise SparsecliError(
                verbatim(f"{self.folder} has no {self._role} named {source.stem}; add one")
            )
        if len(found) > 1:
            raise SparsecliError(
                verbatim(f"{found[0]} and {found[1]} could both be its {self._role}")
            )
        return found[0]
