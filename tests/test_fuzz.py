"""Any bytes give a result or one clear line, and damaged metadata never costs the pixels.

FUZZ_EXAMPLES=20000 makes a long run, which also holds each file to a second of processor time.
"""

import os
import re
import struct
import time
import tracemalloc
import zlib
from contextlib import contextmanager, suppress
from io import BytesIO

import numpy as np
import pytest
import tifffile
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

from helpers import CASES, ROOT, as_file, with_chunks, with_segments
from sparsecli import SparsecliError
from sparsecli.cli.tasks import Notes
from sparsecli.io.archives import read_data
from sparsecli.io.conversions import to_depth
from sparsecli.io.images import read_image, write_image
from sparsecli.io.metadata.changes import resample
from sparsecli.io.names import output_format
from sparsecli.runtime.feedback import listening
from sparsecli.runtime.limits import Limits, limited_to

LONG_RUN = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzz = settings(max_examples=LONG_RUN or 100, phases=[Phase.generate])
# Libraries remark on damaged files. The program hides that.
pytestmark = pytest.mark.filterwarnings("ignore")

PIXELS = np.arange(48, dtype=np.uint8).reshape(6, 8)
PNG, JPEG = as_file(PIXELS, "PNG"), as_file(PIXELS, "JPEG")
FILES = [
    x.read_bytes()
    for x in sorted([*CASES.glob("*.*"), *CASES.glob("defaults/*")])
    if x.stat().st_size < 5000
]
FILES += [b"P5 # a\n2 2 255 abcd", b"P2 2 1 9 3 # b\n 9", b"P4 9 1 ab", b"P6 1 1 999 \0a\0b\0c"]
EXIFS = [Image.open(path).info["exif"][6:] for path in sorted(CASES.glob("exif-*.jpg"))]
EDGES = [bytes([x]) * count for x in (0, 1, 127, 255) for count in (1, 2, 4)] + [b"\6\0", b"9" * 12]


@st.composite
def damaged(draw, originals, reach=1000):
    """Headers and tags are mostly at the start."""
    data = bytearray(draw(st.sampled_from(originals)))
    for _ in range(draw(st.integers(0, 5))):
        at = draw(st.integers(0, min(len(data), reach)))
        new = draw(st.sampled_from(EDGES) | st.binary(min_size=1, max_size=4))
        data[at : at + len(new)] = new
    return bytes(data[: draw(st.sampled_from([None] * 7 + [-1, -9, len(data) // 2]))])


@contextmanager
def bounded():
    """A file may claim pixels up to the limits, so those are low here."""
    start = time.process_time()
    tracemalloc.start()
    try:
        with limited_to(Limits(max_bytes=2**20)), listening(Notes()):
            yield
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()
    assert not LONG_RUN or time.process_time() - start < 1


@pytest.fixture(scope="module", autouse=True)
def imported():
    """Importing is slow while memory is traced."""
    for name in ("png", "tiff", "jpeg", "pnm"):
        read_image(write_image(read_image(PNG).pages, name))


def changed(page):
    doubled = resample(page, lambda array: array.repeat(2, 0).repeat(2, 1), 2)
    return to_depth(doubled, "8", 200)


def assert_pixels_survive(data):
    with bounded():
        [page] = read_image(data).pages
        for name in ("png", "tiff", "jpeg"):
            for each in (page, changed(page)):
                [again] = read_image(write_image([each], name)).pages
                assert_allclose(again.pixels, each.pixels, atol=20 * (name == "jpeg"))


@fuzz
@given(damaged(FILES))
def test_whole_files(data):
    with bounded(), suppress(SparsecliError):
        image = read_image(data)
        write_image(image.pages, output_format(image.format))
        write_image(list(map(changed, image.pages)), "tiff")


@fuzz
@given(damaged(EXIFS, 300), st.booleans())
def test_exif(block, in_png):
    assert_pixels_survive(
        with_chunks(PNG, (b"eXIf", block))
        if in_png
        else with_segments(JPEG, (1, b"Exif\0\0" + block))
    )


RESOURCE = b"8BIM" + struct.pack(">HHI", 1028, 0, 5) + b"hello\0"
PACKET = b'<x tiff:XResolution="7/1" GPano:FullPanoWidthPixels="8"><xmp:Thumbnails/></x>'
SEGMENTS = [
    (13, b"Photoshop 3.0\0", RESOURCE * 2),
    (1, b"http://ns.adobe.com/xap/1.0/\0", PACKET),
    (2, b"ICC_PROFILE\0", b"\1\1" + bytes(60)),
    (2, b"MPF\0", b"II*\0"),
    (0, b"JFIF\0", JPEG[11:20]),
    (7, b"", b"anything"),
]


@fuzz
@given(st.sampled_from(SEGMENTS), st.data())
def test_jpeg_segments(segment, data):
    marker, start, body = segment
    assert_pixels_survive(with_segments(JPEG, (marker, start + data.draw(damaged([body])))))


CHUNKS = {
    b"tEXt": b"Key\0text",
    b"zTXt": b"Raw profile type exif\0\0" + zlib.compress(b"\nexif\n1\n4d4d"),
    b"iTXt": b"XML:com.adobe.xmp\0\0\0\0\0" + PACKET,
    b"iCCP": b"x\0\0" + zlib.compress(bytes(99)),
    b"pHYs": struct.pack(">IIB", 9, 9, 1),
    b"sCAL": b"\1" + b"1\0" + b"2",
    b"gAMA": bytes(4),
    b"bKGD": bytes(2),
    b"`a\xff`": b"",
}


@fuzz
@given(st.lists(st.sampled_from(list(CHUNKS)), max_size=3), st.data())
def test_png_chunks(names, data):
    chunks = [(name, data.draw(damaged([CHUNKS[name]]))) for name in names]
    assert_pixels_survive(with_chunks(PNG, *chunks))


def tags_in_the_cases():
    for path in sorted(CASES.glob("*.tif")):
        with tifffile.TiffFile(path) as file:
            yield from (tag.astuple()[:4] for tag in file.pages[0].tags if tag.code > 339)
            # A count of images is no mere metadata: it says where more pixels lie.
            yield 270, 2, 0, re.sub(r"\n(images|slices)=.*", "", file.pages[0].description).encode()
    yield from ((code, 5, 1, struct.pack("<II", 3, 1)) for code in (274, 282, 283, 296, 254, 280))
    yield from ((code, 4, 1, struct.pack("<I", 8)) for code in (34665, 34853, 700, 34377, 33723))
    yield 270, 2, 0, b'{"shape": [6, 8], "axes": "YX"}'


@fuzz
@given(st.lists(st.sampled_from(sorted(set(tags_in_the_cases()))), max_size=4), st.data())
def test_tiff_tags(tags, data):
    """Written by hand, since a library would refuse them."""
    entries = {256: 8, 257: 6, 258: 8, 262: 1, 273: 8, 279: PIXELS.size}
    entries = {code: struct.pack("<HII", 4, 1, value) for code, value in entries.items()}
    file = b"II*\0...." + PIXELS.tobytes()
    for code, kind, _, value in tags:
        kind = data.draw(st.sampled_from([kind] * 12 + [0, 1, 2, 3, 5, 9, 11, 12, 13, 16]))
        value = data.draw(damaged([value]))
        size = struct.calcsize(tifffile.TIFF.DATA_FORMATS.get(kind, "B"))
        field = value if len(value) <= 4 else struct.pack("<I", len(file))
        entries[code] = struct.pack("<HI4s", kind, len(value) // size, field)
        file += value
    directory = b"".join(struct.pack("<H", code) + entries[code] for code in sorted(entries))
    header = b"II*\0" + struct.pack("<I", len(file))
    assert_pixels_survive(
        header + file[8:] + struct.pack("<H", len(entries)) + directory + bytes(4)
    )


ARCHIVES = [dict(np.load(ROOT / f"tests/released/v1/{x}.npz")) for x in ("dictionary", "residual")]
ARCHIVES.append(dict(np.load(CASES / "geo-codes.npz")))


@fuzz
@given(st.sampled_from(range(len(ARCHIVES))), st.data())
def test_the_text_of_an_archives_meta(number, data):
    arrays, file = ARCHIVES[number], BytesIO()
    text = data.draw(damaged([arrays["meta"].item().encode(), b"[" * 5000]))
    np.savez(file, **arrays | {"meta": text.decode("latin-1")})
    with bounded(), suppress(SparsecliError):
        read_data(file.getvalue())
