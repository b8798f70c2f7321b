"""What `inpaint` removes is gone from the whole file, and what it does not remove is untouched."""

import base64
import shutil
import struct
import zlib
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from helpers import CASES, as_file, png_chunks, psnr, read, with_chunks, with_segments, write

FORMS = {
    "png": lambda small: as_file(small, "PNG"),
    "raw": lambda small: small.tobytes(),
    "dim": lambda small: (small // 3 + 35).tobytes(),
    "deflated": lambda small: zlib.compress(small.tobytes()),
    "base64": lambda small: base64.encodebytes(small.tobytes()),
    "hex": lambda small: small.tobytes().hex().encode(),
}


@pytest.fixture(autouse=True)
def cases(cli):
    shutil.copytree(CASES / "defaults", ".", dirs_exist_ok=True)


def exif_with(code, value, below=None):
    exif = Image.Exif()
    exif[271] = "Maker"
    (exif.get_ifd(below) if below else exif)[code] = value
    return exif.tobytes()


def tiff_with(photo, code, value):
    tifffile.imwrite(file := BytesIO(), photo, extratags=[(code, "B", len(value), value)])
    return file.getvalue()


def resource(number, body):
    return b"Photoshop 3.0\0" + b"8BIM" + struct.pack(">HHI", number, 0, len(body)) + body


PLACES = {
    "tag": lambda photo, copy: tiff_with(photo, 65010, copy),
    "chunk": lambda photo, copy: with_chunks(as_file(photo, "PNG"), (b"prVw", copy)),
    "segment": lambda photo, copy: with_segments(as_file(photo, "JPEG"), (9, b"Own\0" + copy)),
    "EXIF tag": lambda photo, copy: as_file(photo, "JPEG", exif=exif_with(60000, copy)),
    "MakerNote": lambda photo, copy: as_file(photo, "WEBP", exif=exif_with(37500, copy, 34665)),
    "EXIF slack": lambda photo, copy: as_file(photo, "PNG", exif=exif_with(272, "x") + copy),
    "resource": lambda photo, x: with_segments(as_file(photo, "JPEG"), (13, resource(4000, x))),
    "IPTC": lambda photo, x: tiff_with(photo, 33723, b"\x1c\2\xca" + len(x).to_bytes(2) + x),
}


def traces(copy, data):
    return [at for at in range(100, len(copy) - 40, 40) if copy[at : at + 40] in data]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("form", FORMS)
def test_no_copy_survives(cli, photo, place, form):
    picture, copy = photo[:32, :40], FORMS[form](photo[:32:2, :40:2])
    Path("in").write_bytes(PLACES[place](picture, copy))
    assert traces(copy, Path("in").read_bytes())
    cli("inpaint in --mask hole.png -o out -q")
    assert not traces(copy, Path("out").read_bytes())


@pytest.mark.parametrize("form", ["base64", "hex"])
def test_no_copy_survives_in_text(cli, photo, form):
    picture, copy = photo[:32, :40], FORMS[form](photo[:32:2, :40:2])
    packet = b'<x a:kept="words" a:image="%s"/>' % copy.replace(b"\n", b"&#xA;")
    write("xmp.jpg", picture, xmp=packet)
    write("comment.gif", picture, comment=b"words " + copy)
    tifffile.imwrite("description.tif", picture, description=b"words " + copy)
    Path("text.png").write_bytes(with_chunks(as_file(picture, "PNG"), (b"tEXt", b"words\0" + copy)))
    for name in ("xmp.jpg", "comment.gif", "description.tif", "text.png"):
        cli(f"inpaint {name} --mask hole.png -o out", warns="encoded data")
        out = Path("out").read_bytes()
        assert b"words" in out and not traces(copy, out)


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
def test_a_vendors_copy_is_named_and_gone(cli, suffix):
    cli(f"inpaint embedded-copy.{suffix} --mask hole.png -o out.{suffix}", warns="left out")
    assert b"\x89PNG" not in Path(f"out.{suffix}").read_bytes()[1:]


def test_notes_stay(cli, photo):
    notes = ('{"exposure": 0.25, "Müller": "a long story"}, ' * 40).encode()
    texts = {
        "Rule": "-" * 300,
        "Path": "/Data/Projects/2024_mouse_cortex/Session_03" * 4,
        "Sums": "0123456789abcdef0123456789abcdef\n" * 5,
    }
    chunks = [(b"tEXt", f"{key}\0{text}".encode()) for key, text in texts.items()]
    chunks += [(b"prVt", notes), (b"nuMs", bytes(range(60))), (b"liSt", b"1.5," * 99)]
    chunks += [(b"ziJi", "山水".encode() * 200)]
    Path("in.png").write_bytes(with_chunks(as_file(photo[:32, :40], "PNG"), *chunks))
    kept = set(png_chunks(cli("inpaint in.png --mask hole.png")))
    assert kept >= {(name.decode(), body) for name, body in chunks}
    write("in.jpg", photo, exif=exif_with(37500, note := bytes(range(256)), 34665))
    cli("denoise in.jpg --sigma 3 -o out.jpg")
    assert note in Path("out.jpg").read_bytes()


def upright(name):
    return np.asarray(ImageOps.exif_transpose(Image.open(name)).convert("RGB"))


def test_a_gif_keeps_its_colours(cli):
    for suffix in ("gif", "png"):
        cli(f"inpaint photo.gif --mask spot.png -o out.{suffix}")
    spot = read("spot.png") > 0
    assert_array_equal(upright("out.gif")[~spot], upright("photo.gif")[~spot])
    assert psnr(upright("out.gif")[spot], upright("out.png")[spot]) > 30


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("quality", [60, 85])
def test_a_jpeg_keeps_its_blocks(cli, tissue, orientation, subsampling, quality):
    exif = exif_with(274, orientation)
    write("in.jpg", tissue[:80, :112], quality=quality, subsampling=subsampling, exif=exif)
    old = upright("in.jpg")
    hole = np.zeros(old.shape[:2], bool)
    hole[3:10, 3:10] = True
    write("mask.png", hole)
    cli("inpaint in.jpg --mask mask.png -o out.jpg | inpaint in.jpg --mask mask.png -o out.png")
    assert_array_equal(upright("out.jpg")[32:], old[32:])
    errors = (psnr(x[hole], upright("out.png")[hole]) for x in (upright("out.jpg"), old))
    assert next(errors) > next(errors) + 2


@pytest.mark.parametrize("is_boxed", [False, True])
def test_a_reduced_page_shows_nothing_of_what_was_painted_out(cli, gray, is_boxed):
    hole, smalls = np.zeros((64, 96), bool), []
    hole[2:10, 40:48] = True
    write("mask.png", hole)
    for secret in (0, 255):
        picture = Image.fromarray(np.where(hole, np.uint8(secret), gray[:64, :96]))
        small = picture.resize((48, 32), Image.Resampling.LANCZOS)
        if is_boxed:
            small = ImageOps.pad(picture.reduce(2), (48, 48))
        with tifffile.TiffWriter("in.tif") as file:
            file.write(np.asarray(picture))
            file.write(np.asarray(small), subfiletype=1)
        smalls.append(tifffile.imread(BytesIO(cli("inpaint in.tif --mask mask.png")), key=1))
    assert_array_equal(*smalls)
