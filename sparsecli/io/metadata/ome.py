"""The OME-XML that describes a microscope's TIFF file."""

import math
import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from sparsecli.imaging.axes import PlaneAxes
from sparsecli.io.metadata.markup import remove_nodes, swap_xy
from sparsecli.io.metadata.move import Move

_PREFIX = r"(?:\w{1,20}:)?"
_PIXELS = rf"<{_PREFIX}Pixels\s[^<>]*>"
_SERIES = rf"(?P<start>{_PIXELS})(?P<contents>.*?)(?=</{_PREFIX}Pixels>|\Z)"
_TIFF_DATA = rf"<{_PREFIX}TiffData\b[^<>]*>"
TYPES = {"float32": "float", "float64": "double"}
_ELSEWHERE = "OME description, which points to other files"


def describes(text: str) -> bool:
    return text.rstrip().endswith("OME>")


def series_in(text: str) -> list[str]:
    """Return the XML tags that state each series' size."""
    return re.findall(_PIXELS, text)


def _attributes(tag: str) -> dict[str, str]:
    return dict(re.findall(r"""\s(\w+)=["']([^"'<>]*)""", tag))


def _plane_counts(series: re.Match[str]) -> dict[str, int]:
    """Return the length of each axis that a series' pages run along, the slowest first."""
    facts = _attributes(series["start"])
    lengths = {axis: int(facts[f"Size{axis}"]) for axis in facts["DimensionOrder"][:1:-1]}
    samples = re.search(_attribute("SamplesPerPixel"), series["contents"])
    return lengths | {"C": lengths["C"] // int(samples[2] if samples else 1)}


def axes_by_series(text: str) -> tuple[PlaneAxes, ...]:
    """Return the axes that each series' pages run along, or none if one is in doubt."""
    with suppress(KeyError, ValueError, ZeroDivisionError):
        counts = [_plane_counts(each) for each in re.finditer(_SERIES, text, re.DOTALL)]
        if all(min(each.values()) > 0 for each in counts):
            return tuple(tuple(x for x in each.items() if x[1] > 1) for each in counts)
    return ()


def channel_names(text: str) -> tuple[str, ...]:
    """Return the names of the first series' channels."""
    import html  # Its table of entities would slow every start.

    series = re.search(_SERIES, text, re.DOTALL)
    tags = re.findall(rf"<{_PREFIX}Channel\s[^<>]*>", series["contents"] if series else "")
    names = (re.search(r"""\sName=(["'])(.*?)\1""", tag) for tag in tags)
    return tuple(html.unescape(name[2]) if name else "" for name in names)


def page_order(text: str, count: int) -> list[int] | None:
    """Return the page of each plane in turn, or None unless they are this file's `count` pages."""
    order: list[int] = []
    with suppress(KeyError, ValueError, ZeroDivisionError):
        for series in re.finditer(_SERIES, text, re.DOTALL):
            lengths = _plane_counts(series)
            if not 0 < (size := math.prod(lengths.values())) <= count - len(order):
                return None
            pages = np.full(size, -1)
            for block in map(_attributes, re.findall(_TIFF_DATA, series["contents"])):
                place = [int(block.get(f"First{axis}", 0)) for axis in lengths]
                run = pages[np.ravel_multi_index(place, tuple(lengths.values())) :]
                run = run[: int(block.get("PlaneCount", 1 if "IFD" in block else count))]
                run[:] = min(int(block.get("IFD", 0)), count) + np.arange(len(run))
            order += pages.tolist()
    return order if sorted(order) == list(range(count)) else None


def in_order(text: str) -> str:
    """Return the XML, for which `page_order` found one, for pages that are in that order."""
    first = 0

    def renumber(series: re.Match[str]) -> str:
        nonlocal first
        count, contents = math.prod(_plane_counts(series).values()), series["contents"]
        old = re.findall(_TIFF_DATA, contents)[0]
        before, name = contents[: contents.index(old)], re.split(r"[\s/>]", old)[0]
        after = remove_nodes(contents[len(before) :], f"{_PREFIX}TiffData")
        block, first = f'{name} IFD="{first}" PlaneCount="{count}"/>', first + count
        return series["start"] + before + block + after

    return re.sub(_SERIES, renumber, text, flags=re.DOTALL)


def _attribute(names: str) -> str:
    return rf"""(\s(?:{names})=["'])([^"'<>]*)"""


def apply_move(text: str, move: Move, lost: list[str]) -> str:
    """Return the XML with every series moved alike, and without ROIs."""

    def count(found: re.Match[str]) -> str:
        return f"{found[1]}{move.length(int(found[2]), found[1][-3])}"

    def spacing(found: re.Match[str]) -> str:
        return f"{found[1]}{float(found[2]) / move.factor(found[1][-3])}"

    def resize(pixels: re.Match[str]) -> str:
        tag = re.sub(_attribute("Size[XY]"), count, pixels[0])
        tag = re.sub(_attribute("PhysicalSize[XY]"), spacing, tag)
        return swap_xy(tag, "Size[XY]") if move.transpose else tag

    if "BinaryOnly" in text:
        lost.append(_ELSEWHERE)
        return ""
    return re.sub(_PIXELS, resize, remove_nodes(text, f"{_PREFIX}ROI(?:Ref)?", "OME ROIs", lost))


def set_types(text: str, dtypes: Collection[str]) -> str:
    """Return the XML with each series' new type. `dtypes` are those of the file's pages."""
    present = sorted(TYPES.get(name, name) for name in dtypes)

    def retype(pixels: re.Match[str]) -> str:
        old = re.search(_attribute("Type"), pixels[0])
        if old is None or old[2] in present:
            return pixels[0]
        # Only a conversion to floats, or from single bits, leaves pages of several types.
        wide = "uint8" if old[2] == "bit" else TYPES[np.promote_types(old[2], "f").name]
        new = wide if len(present) > 1 else present[0]
        return remove_nodes(pixels[0].replace(old[0], old[1] + new), "SignificantBits")

    return re.sub(_PIXELS, retype, text)


def remove_stale(text: str, same_name: bool, lost: list[str]) -> str:
    """Return the XML without checksums, thumbnails and names that lead to the old file.

    A file that holds all of its planes needs no name. One of a set is found by its name.
    """
    text = remove_nodes(
        text, f"{_PREFIX}(?:HashSHA1|Thumbnail)", "OME checksums and thumbnails", lost
    )
    files = {identifier.strip() for identifier in re.findall(r">(\s*urn:uuid:[^<>]*)<", text)}
    files |= {identifier for _, identifier in re.findall(_attribute("UUID"), text)}
    names = re.findall(rf"<{_PREFIX}UUID{_attribute('FileName')}", text)
    if len(files) <= 1 and len(set(names)) <= 1 and "BinaryOnly" not in text:
        return remove_nodes(text, f"{_PREFIX}UUID")
    if not same_name:
        lost.append(_ELSEWHERE)
    return text if same_name else ""
