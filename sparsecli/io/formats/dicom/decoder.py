"""A plugin with which pydicom decodes every kind of JPEG through imagecodecs."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

NAME = "imagecodecs"
_JPEGS = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
SYNTAXES = (
    *_JPEGS,
    *uid.JPEGLSTransferSyntaxes,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)


def is_available(syntax: str) -> bool:
    return True


def decode(data: bytes, runner: Any) -> bytearray:
    """Return a frame's samples, with its colours as they are stored."""
    if runner.transfer_syntax in _JPEGS:
        colours = "RGB" if runner.samples_per_pixel == 3 else None
        samples = imagecodecs.jpeg8_decode(data, colorspace=colours, outcolorspace=colours)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        samples = imagecodecs.jpegls_decode(data)
    else:
        samples = imagecodecs.jpeg2k_decode(data, planar=False)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    return bytearray(samples.astype(runner.pixel_dtype).tobytes())


def register() -> None:
    for syntax in SYNTAXES:
        get_decoder(syntax).add_plugin(NAME, (__name__, "decode"))
