"""How a page was stored, so that its output can be stored alike. No warning names any of it."""

from dataclasses import dataclass, field
from pathlib import Path

from sparsecli.io.metadata.tags import Tags

# JPEG's quantisation tables, each of 64 steps in row order.
Tables = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Timing:
    """A frame's part in an animation."""

    duration: float  # in milliseconds
    plays: int = 1  # 0 is for ever
    is_poster: bool = False  # shown only by viewers that do not play it


@dataclass(frozen=True)
class JpegStorage:
    tables: Tables = ()  # as the file lists them; an output is never coarser
    quantisation: Tables = ()  # of luma and chroma, in the upright picture
    block_origin: tuple[int, int] = (0, 0)  # the row and column at which whole blocks start
    is_further_view: bool = False  # a later frame of an MPO file, such as the other eye's
    index: bytes = b""  # its segment on those frames
    source: bytes = field(default=b"", compare=False, repr=False)  # the file, for its blocks


@dataclass(frozen=True)
class PngStorage:
    pixel_format: bytes = b""  # the header's depth and colour type
    colour_chunks: bytes = b""  # if they say only what every other format assumes
    text_chunks: bytes = b""  # `Metadata.text`, in its own bytes


@dataclass(frozen=True)
class TiffStorage:
    byte_order: str | None = None
    compression: int | None = None
    planar: bool = False
    reduced: bool = False  # an overview of another page
    is_mask: bool = False
    not_rgb: bool | None = None  # several grey samples; None leaves it to their number
    negative: bool = False  # min-is-white, in the file and in `pixels`
    inverted: bool = False  # min-is-white in the file, but not in `pixels`
    black_bits: bool = False  # one bit a pixel, of which 1 is black
    palette: bool = False  # a display table that is not applied
    offset_lab: bool = False  # ICC's Lab, in which a and b are unsigned
    extra_samples: tuple[int, ...] = ()
    incidental_tags: Tags = ()  # those about the file and not the picture, such as Software
    shape_note: str = ""  # tifffile's description, if it is no metadata
    described_shape: tuple[int, ...] = ()  # the height, width and samples that descriptions mean


@dataclass(frozen=True)
class NpyStorage:
    """The array that a page came from. With stated `axes`, its whole shape is needed."""

    ndim: int = 0
    is_stack: bool = False
    axes: str | None = None
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Regrouping:
    """The way back to a file's pages, from planes that were cut across them."""

    axes: str  # of the file's whole array
    shape: tuple[int, ...]
    page_axes: str  # "YX", "YXS" or "SYX"
    has_alpha: bool = False
    # These fields of `Storage` are true of the pages, but not of the planes.
    inks: str | None = None
    premultiplied: bool = False
    alpha_is_mask: bool = False


@dataclass(frozen=True)
class Scaling:
    """The pixels are floats, which the file holds as `(value − intercept) / slope` in `dtype`."""

    slope: float
    intercept: float
    dtype: str
    blank: int | None = None  # the stored number that stands for NaN
    white: int | None = None  # as in `Storage`, of the stored numbers


@dataclass(frozen=True)
class Storage:
    white: int | None = None  # for data of fewer bits than its type has
    is_light: bool = False  # and no measurement, so those bits may be stretched
    is_extra: bool = False  # a picture beside the file's main one
    is_uneven: bool = False  # the slices of its volume are unevenly spaced
    scaling: Scaling | None = None
    folder: Path | None = None  # a Zarr image's, from which its labels are copied
    inks: str | None = None  # "cmyk" or "lab"
    premultiplied: bool = False
    alpha_is_mask: bool = False  # it came from a TIFF's mask page
    further_alphas: tuple[int, ...] = ()  # the channels of `pixels` that are alpha too
    nodata_given: bool = False  # by the user, for a file that has none
    timing: Timing | None = None
    regrouping: Regrouping | None = None
    jpeg: JpegStorage = field(default_factory=JpegStorage)
    png: PngStorage = field(default_factory=PngStorage)
    tiff: TiffStorage = field(default_factory=TiffStorage)
    npy: NpyStorage = field(default_factory=NpyStorage)
