"""PBM, PGM and PPM. Pillow cuts 16-bit colour to 8 bits, and rescales odd depths."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.pixels import to_type, type_range
from sparsecli.io.formats.base import Format, check_header
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.record import Kind, Metadata, comment_text
from sparsecli.io.stacks import make_image
from sparsecli.io.storage import Storage
from sparsecli.runtime.limits import check_size

_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
_BILEVEL = re.compile(rb"\s*P([14])" + _NUMBER * 2 + rb"()\s")
_LEVELS = re.compile(rb"\s*P([2356])" + _NUMBER * 3 + rb"\s")


def _read_samples(
    data: bytes, start: int, kind: int, shape: tuple[int, int, int], white: int
) -> tuple[NDArray, int]:
    """Return the numbers of one picture, and where it ends. `kind` is the digit after the P."""
    count = shape[0] * shape[1] * shape[2]
    if kind <= 3:
        text = re.sub(rb"#.*", b"", data[start:])
        text = text.replace(b"0", b"0 ").replace(b"1", b"1 ") if kind == 1 else text
        return np.fromstring(text, np.uint16, sep=" ")[:count].reshape(shape), len(data)
    if kind == 4:
        packed = np.frombuffer(data, np.uint8, shape[0] * -(-shape[1] // 8), start)
        bits = np.unpackbits(packed.reshape(shape[0], -1), axis=1, count=shape[1])
        return bits[..., None], start + packed.size
    samples = np.frombuffer(data, ">u2" if white > 255 else "u1", count, start)
    return samples.reshape(shape), start + samples.nbytes


def _read(data: bytes, axes: str | None) -> Image:
    pages: list[Page] = []
    start = 0
    while header := _LEVELS.match(data, start) or _BILEVEL.match(data, start):
        kind, width, height, white = (int(each or 1) for each in header.groups())
        shape = (height, width, 3 if kind in (3, 6) else 1)
        check_header(shape, np.uint16, capacity=8 * len(data))
        check_size(pages=len(pages) + 1)
        if not 0 < white < 2**16:
            raise SparsecliError(f"the PNM file is damaged: its maximum value is {white}")
        samples, start = _read_samples(data, header.end(), kind, shape, white)
        comment = b"\n".join(re.findall(rb"# ?([^\r\n]*)", header[0]))
        metadata = Metadata(text=comment_text(comment.decode(errors="surrogateescape")))
        if white > 255:
            pages.append(Page(samples.astype(np.uint16), None, metadata, Storage(white=white)))
        else:
            samples = 1 - samples if kind in (1, 4) else samples
            pages.append(Page(to_type(samples * np.float32(255 / white), np.uint8), None, metadata))
    if not pages:
        raise SparsecliError("the PNM header is truncated or damaged")
    return make_image(pages, "pnm", axes)


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    [page] = pages
    height, width, channels = page.pixels.shape
    white = int(page.storage.white or type_range(page.pixels.dtype))
    comments = "".join(f"# {line}\n" for line in page.metadata.comment.splitlines())
    header = f"P{5 if channels == 1 else 6}\n{comments}{width} {height}\n{white}\n"
    samples = page.pixels.astype(page.pixels.dtype.newbyteorder(">"))
    return header.encode(errors="surrogateescape") + samples.tobytes()


PNM = Format(read=_read, write=_write, types=("uint8", "uint16"), metadata=(Kind.TEXT,))
