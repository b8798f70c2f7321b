"""Telling which of a folder's DICOM files are the slices of one volume, and their order."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from sparsecli.io.formats.dicom.frames import count_frames, depth_of, directions
from sparsecli.io.formats.dicom.reading import read_header, require_pixels

# A scout view or a phase image may share a series with slices that it is unlike.
_SHARED = (
    "SeriesInstanceUID Rows Columns SamplesPerPixel PhotometricInterpretation BitsAllocated "
    "PixelRepresentation PixelSpacing ImageType EchoNumbers".split()
)


def find_volumes(paths: Sequence[Path]) -> list[list[int]]:
    """Return the numbers of each volume's files, by time if places repeat, and then by depth."""
    groups: dict[Hashable, list[tuple[int, float, int]]] = defaultdict(list)
    for number, path in enumerate(paths):
        with suppress(Exception):  # It is named as a failure when its turn comes.
            file = read_header(path)
            depth, axes = depth_of(file), directions(file)
            require_pixels(file, path)
            if axes is not None and depth is not None and count_frames(file) == 1:
                key = (*(str(file.get(each)) for each in _SHARED), *axes.round(3).flat)
                groups[key].append((int(file.get("InstanceNumber") or 0), depth, number))
    volumes = []
    for slices in groups.values():
        seen, places = Counter[float](), []
        for _, depth, number in sorted(slices):
            places.append((seen[depth], depth, number))
            seen[depth] += 1
        if len(slices) > 1 and len(set(seen.values())) == 1:
            volumes.append([number for *_, number in sorted(places)])
    return volumes
