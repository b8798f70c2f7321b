"""What a file says about a page, apart from its pixels."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from sparsecli.io.metadata.tags import Tags, name_of

# Keys with their text.
Text = tuple[tuple[str, str], ...]
# PNG chunks or JPEG segments: names with their bytes.
Blocks = tuple[tuple[str, bytes], ...]
# What a file may hold beside its picture that cannot be made again, by its name in `Page.lost`.
LAYERS, GAIN_MAP = "Photoshop layers", "gain map"
MPO_FRAMES, APPENDED_FILE = "further frames of the MPO file", "file that follows the picture"
IRREPLACEABLE = frozenset({LAYERS, GAIN_MAP, MPO_FRAMES, APPENDED_FILE})


class Resolution(NamedTuple):
    x: float
    y: float
    unit: str  # "inch", "cm" or "none"


class Header(NamedTuple):
    """An instrument's header, and what has happened to the pixels since it was read.

    Only its own format knows what the `blocks` mean, and makes them true when it writes them.
    They are on the first page that they describe.
    """

    format: str
    blocks: tuple[bytes, ...] = ()
    zoom: tuple[float, float] = (1, 1)  # along x and y
    # The slope and the intercept that give the measured values. None: these are no measurements.
    calibration: tuple[float, float] | None = (1, 0)
    history: str = "sparsecli"

    @property
    def is_zoomed(self) -> bool:
        return self.zoom != (1, 1)

    @property
    def shift(self) -> tuple[float, float]:
        """This is how far the first pixel's centre has moved along x and y, in old pixels."""
        return (1 / self.zoom[0] - 1) / 2, (1 / self.zoom[1] - 1) / 2


class Kind(StrEnum):
    """There is a kind for each field of `Metadata`. Its value is its name in messages."""

    ICC_PROFILE = "ICC profile"
    EXIF = "EXIF"
    XMP = "XMP"
    IPTC = "IPTC"
    PHOTOSHOP = "Photoshop resources"
    RESOLUTION = "resolution"
    TEXT = "text"
    DESCRIPTION = "axes"
    GAMMA = "gamma"
    NODATA = "no-data value"
    PHOTOMETRIC = "photometric interpretation"
    TIFF_TAGS = "TIFF tags"
    PNG_CHUNKS = "PNG chunks"
    JPEG_SEGMENTS = "JPEG segments"
    HEADER = "header"

    @cached_property
    def field(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Metadata:
    """Whatever is worth a warning when it is lost. A field at its default is absent."""

    icc_profile: bytes = b""
    exif: bytes = b""
    xmp: bytes = b""
    iptc: bytes = b""
    photoshop: bytes = b""
    resolution: Resolution | None = None
    text: Text = ()
    description: str = ""  # of the axes, by ImageJ, OME or tifffile
    gamma: bytes = b""  # PNG's colour chunks
    nodata: float | None = None
    photometric: int | None = None  # TIFF's interpretation, where it is not applied to the pixels
    tiff_tags: Tags = ()
    png_chunks: Blocks = ()
    jpeg_segments: Blocks = ()
    header: Header | None = None

    def kinds(self) -> set[Kind]:
        """Return the kinds that are present."""
        return {Kind[name.upper()] for name, value in vars(self).items() if value != _ABSENT[name]}

    def only(self, *kinds: Kind) -> "Metadata":
        """Return a copy that holds these kinds and no others."""
        return Metadata(**{kind.field: getattr(self, kind.field) for kind in kinds})

    def without(self, *kinds: Kind) -> "Metadata":
        """Return a copy that lacks these kinds."""
        return replace(self, **{kind.field: _ABSENT[kind.field] for kind in kinds})

    def names(self) -> list[str]:
        """Return what a warning calls the contents. Tags, chunks and segments are named singly."""
        singly = {Kind.TIFF_TAGS, Kind.PNG_CHUNKS, Kind.JPEG_SEGMENTS, Kind.HEADER}
        return [
            *map(str, self.kinds() - singly),
            *([f"{self.header.format.upper()} header"] if self.header else []),
            *(name_of(tag.code) for tag in self.tiff_tags),
            *(f"PNG chunk {name}" for name, _ in self.png_chunks),
            *(f"JPEG segment {name}" for name, _ in self.jpeg_segments),
        ]

    def header_for(self, format: str) -> Header | None:
        """Return the header if it is this format's own, which alone can hold it."""
        return self.header if self.header and self.header.format == format else None

    def with_header(self, **changes: Any) -> "Metadata":
        """Return a copy with these changes to its header, if it has one."""
        return replace(self, header=self.header._replace(**changes)) if self.header else self

    @property
    def comment(self) -> str:
        """All the text is joined here, for the formats that hold just one comment."""
        return "\n".join(text if key == "Comment" else f"{key}: {text}" for key, text in self.text)

    @property
    def profile_space(self) -> bytes | None:
        """This is the colour space that the ICC profile is for, such as b"GRAY"."""
        return self.icc_profile[16:20] if self.icc_profile[36:40] == b"acsp" else None


_ABSENT = vars(Metadata())


def comment_text(comment: str) -> Text:
    """Return the `text` of a file that has only this comment."""
    return (("Comment", comment),) if comment else ()
