"""Camera RAW, which LibRaw develops to 16-bit sRGB with the camera's white balance, upright."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import rawpy
from PIL.ExifTags import IFD, Base
from PIL.Image import Exif

from sparsecli.errors import SparsecliError
from sparsecli.io.formats.base import Format, check_header
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.record import Metadata
from sparsecli.io.stacks import make_image

_hush_lock = threading.Lock()
_MAIN_TAGS = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)
# These are about the sensor's data or the camera's own JPEG, and not the developed picture.
_STALE_TAGS = (
    Base.MakerNote,
    Base.CFAPattern,
    Base.ColorSpace,
    Base.ExifImageWidth,
    Base.ExifImageHeight,
    IFD.Interop,
)


@contextmanager
def _hushed() -> Iterator[None]:
    """LibRaw prints a remark on a damaged file, before the error that says the same."""
    with _hush_lock, Path(os.devnull).open("wb") as nowhere:
        saved = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def _read_exif(data: bytes, file: rawpy.RawPy) -> bytes:
    """Return the exposure as LibRaw found it, and from a file that is a TIFF all its EXIF."""
    shot, block = file.other, Exif()
    found = {
        Base.ExposureTime: shot.shutter_speed,
        Base.FNumber: shot.aperture,
        Base.ISOSpeedRatings: round(shot.iso_speed),
        Base.FocalLength: shot.focal_length,
        Base.DateTimeOriginal: shot.timestamp.year > 1970 and f"{shot.timestamp:%Y:%m:%d %H:%M:%S}",
    }
    details: dict[int, object] = {code: value for code, value in found.items() if value}
    with suppress(SyntaxError):  # Pillow's word for a file of another kind.
        (own := Exif()).load(data)
        block.update({code: own[code] for code in _MAIN_TAGS if code in own})
        details |= {code: x for code, x in own.get_ifd(IFD.Exif).items() if code not in _STALE_TAGS}
        if place := own.get_ifd(IFD.GPSInfo):
            block[IFD.GPSInfo] = place
    if details:
        block[IFD.Exif] = details
    return block.tobytes() if block else b""


def _read(data: bytes, axes: str | None) -> Image:
    with rawpy.RawPy() as file:
        try:
            file.open_buffer(BytesIO(data))
        except rawpy.LibRawError as error:
            raise SparsecliError(
                "the RAW file is damaged, or LibRaw does not know its camera; develop it to a TIFF"
            ) from error
        check_header((file.sizes.raw_height, file.sizes.raw_width, 3), np.uint16)
        with _hushed():
            file.unpack()
        page = Page(np.atleast_3d(file.postprocess(use_camera_wb=True, output_bps=16)))
        try:
            page = Page(page.pixels, metadata=Metadata(exif=_read_exif(data, file)))
        except Exception:  # Whatever is wrong with it, the pixels matter more.
            page = page.with_lost("damaged EXIF")
    return make_image([page], "raw", axes)


RAW = Format(read=_read)
