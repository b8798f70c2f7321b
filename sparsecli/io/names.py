"""The image formats by name, suffix and content. This is light enough for `--help` to import."""

import re
from pathlib import PurePath
from typing import NamedTuple


class Entry(NamedTuple):
    signature: bytes
    suffixes: tuple[str, ...]


FORMATS = {
    "png": Entry(rb"\x89PNG\r\n\x1a\n", (".png", ".apng")),
    "tiff": Entry(rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff", ".btf", ".tf8", ".gtiff")),
    "jpeg": Entry(rb"\xff\xd8\xff", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo")),
    "webp": Entry(rb"RIFF....WEBP", (".webp",)),
    "gif": Entry(rb"GIF8[79]a", (".gif",)),
    "bmp": Entry(rb"BM.{12}.\0\0\0", (".bmp", ".dib")),
    "pnm": Entry(rb"P[1-6][\s#]", (".pnm", ".pgm", ".ppm", ".pbm")),
    "npy": Entry(rb"\x93NUMPY", (".npy",)),
}
ARCHIVE = ".npz"
RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf "
    ".pef .raf .raw .rw2 .rwl .sr2 .srf .srw .x3f".split()
)
# Images too, so that a folder's are named as failures and not passed over.
UNREADABLE_SUFFIXES = RAW_SUFFIXES | frozenset(
    ".avif .czi .dcm .dds .dicom .djvu .dm3 .dm4 .dpx .dv .ecw .exr .fit .fits .fts .fz .hdr .heic "
    ".heif .hif .ico .ima .ims .j2k .jp2 .jpf .jpx .jxl .jxr .lif .lsm .mha .mrc .mrcs .mrxs .nd2 "
    ".ndpi .nii .nrrd .oib .oif .oir .pam .pcx .pfm .psb .psd .qoi .qptiff .scn .sid .stk .svs "
    ".sgi .tga .vsi .xcf .xisf .zvi".split()
)
# What else an image starts with, for files whose names do not tell.
_UNREADABLE_SIGNATURES = re.compile(
    rb"....ftyp(hei[cx]|mif1|avif|crx )|SIMPLE  =|.{208}MAP ", re.DOTALL
)
SUFFIX_FORMATS = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}


def suffix_of(name: str | PurePath) -> str:
    """Return the suffix in lower case. That of `.nii.gz` and the like is the first."""
    path = PurePath(str(name).lower())
    inner = path.with_suffix("").suffix if path.suffix == ".gz" else ""
    return inner if inner in UNREADABLE_SUFFIXES else path.suffix


def starts_an_image(head: bytes) -> bool:
    """Return whether these bytes start an image, be it one that we can read or not."""
    return format_in(head) in FORMATS or is_dicom(head) or bool(_UNREADABLE_SIGNATURES.match(head))


def is_dicom(head: bytes) -> bool:
    """Its first 128 bytes are free, and may make it a TIFF too."""
    return head.startswith(b"DICM", 128)


def format_in(data: bytes) -> str | None:
    """Return the format of a file that starts with these bytes: an image's, "npz", or None."""
    if data.startswith(b"PK"):
        return "npz"
    found = (name for name, entry in FORMATS.items() if re.match(entry.signature, data, re.DOTALL))
    return next(found, None)
