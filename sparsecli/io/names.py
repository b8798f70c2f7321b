"""The image formats by name, suffix and content. This is light enough for `--help` to import."""

import re
from pathlib import PurePath
from typing import NamedTuple


class Entry(NamedTuple):
    signature: bytes
    suffixes: tuple[str, ...]


FORMATS = {
    "png": Entry(rb"\x89PNG\r\n\x1a\n", (".png", ".apng")),
    "tiff": Entry(rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff", ".btf")),
    "jpeg": Entry(rb"\xff\xd8\xff", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo")),
    "webp": Entry(rb"RIFF....WEBP", (".webp",)),
    "gif": Entry(rb"GIF8[79]a", (".gif",)),
    "bmp": Entry(rb"BM.{12}.\0\0\0", (".bmp",)),
    "pnm": Entry(rb"P[1-6][\s#]", (".pnm", ".pgm", ".ppm", ".pbm")),
    "npy": Entry(rb"\x93NUMPY", (".npy",)),
}
ARCHIVE = ".npz"
RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .iiq .kdc .mos .mrw .nef .nrw .orf .pef .raf .raw "
    ".rw2 .rwl .sr2 .srf .srw .x3f".split()
)
# Images too, so that a folder's are named as failures and not passed over.
UNREADABLE_SUFFIXES = RAW_SUFFIXES | frozenset(
    ".avif .czi .dcm .exr .fits .hdr .heic .heif .ims .j2k .jp2 .jxl .lif .lsm .nd2 .oib .pam .pfm "
    ".psd .svs .tga".split()
)
SUFFIX_FORMATS = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}


def suffix_of(name: str | PurePath) -> str:
    return PurePath(name).suffix.lower()


def format_in(data: bytes) -> str | None:
    """Return the format of a file that starts with these bytes: an image's, "npz", or None."""
    if data.startswith(b"PK"):
        return "npz"
    found = (name for name, entry in FORMATS.items() if re.match(entry.signature, data, re.DOTALL))
    return next(found, None)
