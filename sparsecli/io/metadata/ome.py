"""The OME-XML that describes a microscope's TIFF file."""

import re
from collections.abc import Collection

import numpy as np

from sparsecli.io.metadata.markup import remove_nodes, swap_xy
from sparsecli.io.metadata.move import Move

_PREFIX = r"(?:\w{1,20}:)?"
_PIXELS = rf"<{_PREFIX}Pixels\s[^<>]*>"
_TYPES = {"float32": "float", "float64": "double"}
_ELSEWHERE = "OME description, which points to other files"


def describes(text: str) -> bool:
    return text.rstrip().endswith("OME>")


def series_in(text: str) -> list[str]:
    """Return the XML tags that state each series' size."""
    return re.findall(_PIXELS, text)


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
    present = sorted(_TYPES.get(name, name) for name in dtypes)

    def retype(pixels: re.Match[str]) -> str:
        old = re.search(_attribute("Type"), pixels[0])
        if old is None or old[2] in present:
            return pixels[0]
        # Only a conversion to floats, or from single bits, leaves pages of several types.
        wide = "uint8" if old[2] == "bit" else _TYPES[np.promote_types(old[2], "f").name]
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
