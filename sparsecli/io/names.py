"""The image formats by name, suffix and content. This is light enough for `--help` to import."""

import re
import zlib
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple


class Entry(NamedTuple):
    signature: bytes
    suffixes: tuple[str, ...]
    written_as: str = ""  # the suffix of its outputs, if it is only read


_RAW_SUFFIXES = (
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf "
    ".pef .raf .raw .rw2 .rwl .sr2 .srf .srw .x3f".split()
)
_RAW_SIGNATURE = rb"II\*\0.{4}CR|....ftypcrx |FUJIFILMCCD|II(R[OS]|U\0)|\0MRM|II.{4}HEAPCCDR"
# The first signature that fits counts. DICOM and camera RAW files may be TIFF files too.
READABLE = {
    "png": Entry(rb"\x89PNG\r\n\x1a\n", (".png", ".apng")),
    "dicom": Entry(rb".{128}DICM", (".dcm", ".dicom", ".ima")),
    "raw": Entry(_RAW_SIGNATURE, tuple(_RAW_SUFFIXES), ".tif"),
    "tiff": Entry(rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff", ".btf", ".tf8", ".gtiff")),
    "jpeg": Entry(rb"\xff\xd8\xff", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo")),
    "webp": Entry(rb"RIFF....WEBP", (".webp",)),
    "gif": Entry(rb"GIF8[79]a", (".gif",)),
    "bmp": Entry(rb"BM.{12}.\0\0\0", (".bmp", ".dib")),
    "pnm": Entry(rb"P[1-6][\s#]", (".pnm", ".pgm", ".ppm", ".pbm")),
    "npy": Entry(rb"\x93NUMPY", (".npy",)),
    "fits": Entry(rb"SIMPLE  =", (".fits", ".fit", ".fts", ".fz")),
    "nifti": Entry(rb".{344}n\+1\0|....n\+2\0", (".nii",)),
    "mrc": Entry(rb".{208}MAP[ \0]", (".mrc", ".mrcs", ".ccp4", ".map", ".rec", ".st", ".ali")),
    "zarr": Entry(b"", (".zarr",)),
    "avif": Entry(rb"....ftyp(....){0,7}avi[fs]", (".avif",)),
    "jxl": Entry(rb"\xff\n|\0\0\0\x0cJXL ", (".jxl",)),
    "heic": Entry(rb"....ftyp(he[iv][cxms]|m[is]f1)", (".heic", ".heif", ".hif"), ".png"),
    "czi": Entry(rb"ZISRAWFILE", (".czi",), ".ome.tif"),
    "nd2": Entry(rb"\xda\xce\xbe\n", (".nd2",), ".ome.tif"),
    "lif": Entry(rb"p\0\0\0....\*", (".lif",), ".ome.tif"),
}
# Those that can be written too, and of them the ones that hold a volume in one file.
FORMATS = {name: entry for name, entry in READABLE.items() if not entry.written_as}
VOLUME_FORMATS = ("tiff", "npy", "fits", "nifti", "mrc", "zarr")
ARCHIVE, GZIP = ".npz", b"\x1f\x8b"
SUFFIX_FORMATS = {suffix: name for name, entry in READABLE.items() for suffix in entry.suffixes}
# Other kinds of file have these too, so in a folder only their content counts.
SHARED_SUFFIXES = frozenset({".map", ".rec", ".st", ".ali"})
# Images too, so that a folder's are named as failures and not passed over.
UNREADABLE_SUFFIXES = frozenset(
    ".dds .djvu .dm3 .dm4 .dpx .dv .ecw .exr .hdr .ico .ims .j2k .jp2 .jpf .jpx .jxr .lsm .mha "
    ".mrxs .ndpi .nrrd .oib .oif .oir .pam .pcx .pfm .psb .psd .qoi .qptiff .scn .sid .stk .svs "
    ".sgi .tga .vsi .xcf .xisf .zvi".split()
)
_GZIPPED = ("fits", "nifti", "mrc")
_ZARR_FILES = ("zarr.json", ".zgroup", ".zarray")
SIGNATURE_BYTES = 1024


def split_suffix(name: str) -> tuple[str, str]:
    """Return a name's stem and its whole suffix, as `.nii.gz` is. A number is no suffix."""
    suffix = PurePath(name).suffix
    inner = PurePath(name.removesuffix(suffix)).suffix
    if suffix.lower() in (".gz", ".fz") and SUFFIX_FORMATS.get(inner.lower()) in _GZIPPED:
        suffix = inner + suffix
    if suffix[1:].isdecimal():
        suffix = ""
    return name.removesuffix(suffix), suffix


def suffix_of(name: str | PurePath) -> str:
    """Return the suffix in lower case. That of `.nii.gz` and the like is the first."""
    parts = split_suffix(PurePath(name).name)[1].lower().split(".")
    return ".".join(parts[:2])


def unzipped(head: bytes) -> bytes:
    """Return the start of what a file holds, be it compressed by gzip or not."""
    if head.startswith(GZIP):
        with suppress(zlib.error):
            return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, SIGNATURE_BYTES)
    return head


def format_in(data: bytes) -> str | None:
    """Return the format of a file that starts with these bytes: an image's, "npz", or None."""
    if data.startswith(b"PK"):
        return "npz"
    head = unzipped(data)
    for name in _GZIPPED if data.startswith(GZIP) else READABLE:
        if (signature := READABLE[name].signature) and re.match(signature, head, re.DOTALL):
            return name
    return None


def is_tar(head: bytes) -> bool:
    """Return whether these bytes start a tar archive, which may be empty or compressed."""
    if re.match(rb"BZh[1-9]1AY|\xfd7zXZ", head):  # No image is read from bzip2 or xz.
        return True
    head = unzipped(head)
    return head.startswith(b"ustar", 257) or head[:SIGNATURE_BYTES] == bytes(SIGNATURE_BYTES)


def output_format(format: str) -> str:
    """Return the format in which an image of this one is written, unless another is asked for."""
    suffix = READABLE[format].written_as
    return SUFFIX_FORMATS[suffix.removeprefix(".ome")] if suffix else format


def holds_zarr(folder: Path) -> bool:
    with suppress(OSError):
        return any((folder / name).is_file() for name in _ZARR_FILES)
    return False


def is_zarr(folder: Path) -> bool:
    """Return whether a folder is one image, by its name or by what it holds."""
    return suffix_of(folder.name) == ".zarr" or holds_zarr(folder)
