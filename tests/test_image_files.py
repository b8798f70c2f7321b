"""Files as people save them go through unharmed."""

import re
import struct
import zlib
from io import BytesIO
from pathlib import Path

import exifread
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps, ImageSequence
from PIL.ExifTags import IFD, Base
from scipy.fft import dctn

import sparsecli
from helpers import noisy, png_chunks, process, psnr, read, write
from sparsecli.io.images import read_image

COPY = "denoise --sigma 0"
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def listed(folder, pattern, count):
    found = sorted(folder.glob(pattern))
    assert len(found) == count
    return found


def through_inpaint(cli, source, suffix):
    """Gives the copy, in which each tag or chunk is kept unless the one warning names it."""
    write("empty.png", np.zeros(read_image(source.read_bytes()).pages[0].pixels.shape[:2], bool))
    result = cli.run(f"inpaint {source} --mask empty.png -o out{suffix}")
    said = [line for line in result.stderr.splitlines() if "nothing was selected" not in line]
    assert result.exit_code == 0 and len(said) <= 1, result.stderr
    before, after = (labels_in(path.read_bytes()) for path in (source, Path(f"out{suffix}")))
    for key, value in before.items():
        rewritten = key in after and any(name in str(said) for name in REWRITTEN.get(key[1], ()))
        assert after.get(key) == value or rewritten or f" {key[1]}" in str(said), (source, key)
    return Path(f"out{suffix}")


# These say how pixels are stored, or which way up. A palette is applied to them.
STORAGE = {
    "IHDR",
    "PLTE",
    "tRNS",
    "IDAT",
    "IEND",
    256,
    257,
    258,
    259,
    262,
    266,
    273,
    274,
    277,
    278,
    279,
    284,
    317,
    320,
    322,
    323,
    324,
    325,
    339,
    513,
    514,
}
REWRITTEN = {700: ["XMP"]}


def labels_in(data):
    """By page and name, as tifffile and exifread see them."""
    found = {}
    if data.startswith((b"II", b"MM")):
        for page in tifffile.TiffFile(BytesIO(data)).pages:
            found |= {(page.index, tag.code): plain(tag) for tag in page.tags}
    else:
        tags = exifread.process_file(BytesIO(data), details=False, extract_thumbnail=False)
        found |= {(name, tag.tag): str(tag) for name, tag in tags.items() if tag.tag != 34665}
    for name, body in png_chunks(data):
        found[0, name] = found.get((0, name), b"") + (b"" if name == "eXIf" else body)
    return {key: value for key, value in found.items() if key[1] not in STORAGE}


def plain(tag):
    """Less the name of the file, and the way up."""
    if tag.code in (282, 283):
        return tag.value[0] / tag.value[1]
    return re.sub(r'<UUID.*?</UUID>| UUID="[^"]*"|(?<=tiff:Orientation>)\d', "", str(tag.value))


def test_the_png_suite(cli, public_data):
    expected = np.load(public_data / "formats/png-pixels.npz")
    for source in listed(public_data / "formats/png", "*.png", 161):
        found = np.atleast_3d(
            imagecodecs.png_decode(through_inpaint(cli, source, ".png").read_bytes())
        )
        truth, has_alpha = expected[source.stem], found.shape[2] in (2, 4)
        seen = truth[..., 3] > 0
        colours = np.broadcast_to(found[..., : found.shape[2] - has_alpha], (*seen.shape, 3))
        assert found.dtype == truth.dtype, source
        assert_array_equal(colours[seen], truth[seen][:, :3], source.name)
        assert_array_equal(
            found[..., -1] if has_alpha else np.iinfo(found.dtype).max, truth[..., 3]
        )


def test_every_exif_orientation(cli, public_data):
    for source in listed(public_data / "formats/exif", "*.jpg", 8):
        shown = ImageOps.exif_transpose(Image.open(through_inpaint(cli, source, ".png")))
        assert_array_equal(shown, ImageOps.exif_transpose(Image.open(source)))


def displayed(page):
    pixels = np.rot90(page.asarray(), {1: 0, 6: -1}[page.tags.valueof("Orientation", 1)])
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        return page.colormap.T[pixels] >> 8
    if page.bitspersample == 1:
        return (pixels == page.photometric) * 255
    return pixels


def test_tiffs_from_many_writers(cli, public_data):
    for source in listed(public_data / "formats/tiff", "*.tif", 16):
        with (
            tifffile.TiffFile(source) as old,
            tifffile.TiffFile(through_inpaint(cli, source, ".tif")) as new,
        ):
            for before, after in zip(old.pages, new.pages, strict=True):
                expected, found = (np.atleast_3d(displayed(page)) for page in (before, after))
                assert_array_equal(np.broadcast_to(found, expected.shape), expected, source.name)


def test_valid_files_print_nothing(public_data):
    result = process(
        "info", "--recursive", public_data / "formats/png", public_data / "formats/tiff"
    )
    assert (result.returncode, result.stderr) == (0, b"")


@given(
    st.sampled_from(["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"]),
    st.integers(1, 5),
    st.sampled_from([None, "lzw", "zlib", "packbits", "zstd"]),
    st.sampled_from([None, (16, 16)]),
    st.sampled_from("<>"),
    st.booleans(),
)
def test_any_tiff_comes_back(cli, dtype, channels, compression, tile, order, planar):
    shape = (2, channels, 20, 24) if planar else (2, 20, 24, channels)
    array = np.random.default_rng(0).uniform(-100, 100, shape).squeeze()
    array = (np.abs(array) if dtype[0] == "u" else array).astype(dtype)
    tifffile.imwrite(
        "in.tif",
        array,
        compression=compression,
        tile=tile,
        byteorder=order,
        photometric="rgb" if channels == 3 else "minisblack",
        planarconfig=None if channels == 1 else "separate" if planar else "contig",
    )
    assert_array_equal(tifffile.imread(BytesIO(cli(f"{COPY} in.tif"))), array, strict=True)


def test_a_stack_can_be_done_plane_by_plane_and_keeps_its_axes(cli, gray):
    stack = noisy(np.tile(gray[:40, :50] * 10.0 + 500, (2, 3, 1, 1)), 100).astype(np.uint16)
    metadata = {"axes": "ZCYX", "spacing": 0.4, "unit": "um"}
    tifffile.imwrite("cells.tif", stack, imagej=True, resolution=(8, 8), metadata=metadata)
    cli("denoise cells.tif --sigma 100 --method combined -o out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("ZCYX", (8, 8))
        assert file.imagej_metadata["spacing"] == 0.4
        assert_array_equal(file.asarray()[1, 2], sparsecli.denoise(stack[1, 2], 100))


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "webp", "ppm", "npy"])
def test_lossless_formats_hold_the_pixels(cli, photo, suffix):
    cli(f"{COPY} photo.png -o out.{suffix}")
    assert_array_equal((np.load if suffix == "npy" else read)(f"out.{suffix}"), photo)
    Path(f"out.{suffix}").rename("misnamed.jpg")
    assert_array_equal(read(BytesIO(cli(f"{COPY} misnamed.jpg --format png"))), photo)


def test_sixteen_bit_colour_and_alpha_are_kept(cli):
    deep = np.random.default_rng(0).integers(2**16, size=(20, 30, 4), dtype=np.uint16)
    Path("deep.png").write_bytes(imagecodecs.png_encode(deep))
    found = imagecodecs.png_decode(
        cli("denoise deep.png --sigma 300 --format tiff | denoise --sigma 0 --format png")
    )
    assert_array_equal(found, np.dstack([sparsecli.denoise(deep[..., :3], 300), deep[..., 3]]))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_metadata_survives_and_the_picture_stays_upright(cli, photo, suffix):
    exif = Image.Exif()
    exif[Base.Orientation], exif[Base.Artist] = 6, "Somebody"
    exif.get_ifd(IFD.Exif)[Base.ISOSpeedRatings] = 6400
    write("in.jpg", photo, exif=exif, icc_profile=PROFILE, dpi=(300, 300), quality=98)
    cli(f"denoise in.jpg --sigma 0.1 -o first.{suffix}")
    cli(f"denoise first.{suffix} --sigma 0.1 -o out.{suffix}")
    with Image.open(f"out.{suffix}") as out:
        assert out.info["icc_profile"] == PROFILE
        assert tuple(map(round, out.info["dpi"])) == (300, 300)
        assert out.getexif()[Base.Artist] == "Somebody"
        assert out.getexif().get_ifd(IFD.Exif)[Base.ISOSpeedRatings] == 6400
        assert psnr(ImageOps.exif_transpose(out), np.rot90(photo, -1)) > 36
    cli("denoise in.jpg --sigma 1 -o out.bmp", warns="no place for the EXIF, ICC profile")


def test_jpeg_is_never_made_worse_nor_recompressed_in_a_pipe(cli, photo):
    write("in.jpg", photo, quality=99, progressive=True)
    cli("denoise in.jpg --sigma 2 -o out.jpg")
    before, after = (np.array(Image.open(f"{x}.jpg").quantization[0]) for x in ("in", "out"))
    assert (after <= before).all()
    assert Image.open(BytesIO(cli("denoise in.jpg --sigma 2"))).format == "PNG"


def test_cmyk_stays_cmyk_where_it_can(cli, photo):
    Image.fromarray(photo).convert("CMYK").save("print.jpg", quality=98)
    for name in ("out.jpg", "out.tif"):
        cli(f"denoise print.jpg --sigma 1 -o {name}")
        assert Image.open(name).mode == "CMYK" and psnr(Image.open(name).convert("RGB"), photo) > 36
    cli("denoise print.jpg --sigma 1 -o out.png", warns="CMYK")
    assert psnr(read("out.png"), photo) > 36


def test_an_animation_keeps_its_frames(cli, gray):
    first, second = (Image.fromarray(each) for each in (gray, gray[::-1]))
    first.save("in.gif", save_all=True, append_images=[second], duration=[50, 120])
    cli("upscale in.gif -o out.gif")
    frames = [
        (x.info["duration"], np.array(x.convert("L")))
        for x in ImageSequence.Iterator(Image.open("out.gif"))
    ]
    assert [duration for duration, _ in frames] == [50, 120]
    assert_array_equal(frames[1][1], sparsecli.upscale(gray[::-1]))


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_keeps_its_loop_count(cli, gray, suffix):
    first, second = (Image.fromarray(each) for each in (gray, gray[::-1]))
    first.save(f"in.{suffix}", save_all=True, append_images=[second], duration=50, loop=3)
    cli(f"{COPY} in.{suffix} --depth 8 -o out.{suffix}")
    assert Image.open(f"out.{suffix}").info["loop"] == 3


def test_twelve_bit_values_never_pass_their_white(cli):
    tifffile.imwrite("in.tif", np.full((16, 16), 4090, np.uint16), bitspersample=12)
    cli("degrade in.tif --noise 50 -o out.tif")
    found = tifffile.imread("out.tif")
    assert found.max() == 4095 and found.min() > 3800


def test_depth_and_units(cli, gray):
    assert_array_equal(read(BytesIO(cli(f"{COPY} gray.png --depth 16"))), gray * np.uint16(257))
    assert_array_equal(read(BytesIO(cli(f"{COPY} gray.png --depth 16 | {COPY} --depth 8"))), gray)
    cli("denoise gray.png --sigma 9 --depth float -o float.tif")
    assert_allclose(tifffile.imread("float.tif"), sparsecli.denoise(gray * 1.0, 9), atol=0.01)
    cli(f"{COPY} float.tif --depth 8 --data-range 100 -o bright.png")
    assert_allclose(
        read("bright.png"), np.clip(tifffile.imread("float.tif") * 2.55, 0, 255), atol=0.51
    )


def test_signed_values_are_rescaled_from_their_least(cli):
    tifffile.imwrite("signed.tif", np.int16([[-32768, 0, 32767]]))
    assert read(BytesIO(cli(f"{COPY} signed.tif --depth 8"))).tolist() == [[0, 128, 255]]


def test_premultiplied_colour_stays_so_only_in_tiff(cli):
    samples = np.full((2, 2, 4), (10, 20, 30, 51), np.uint8)
    tifffile.imwrite("in.tif", samples, photometric="rgb", extrasamples=["assocalpha"])
    cli(f"{COPY} in.tif -o out.tif")
    cli(f"{COPY} out.tif -o out.png")
    assert_array_equal(tifffile.imread("out.tif"), samples)
    assert read("out.png")[0, 0].tolist() == [50, 100, 150, 51]


def test_each_page_gets_noise_of_its_own(cli):
    np.save("stack.npy", np.zeros((2, 40, 40)))
    first, second = np.load(BytesIO(cli("degrade stack.npy --noise 1")))
    assert abs(np.mean(first * second)) < 0.1 < first.std()


def test_losses_are_refused(cli, gray, photo):
    tifffile.imwrite("pages.tif", np.stack([gray] * 3), photometric="minisblack")
    np.save("bands.npy", np.dstack([gray] * 7))
    np.save("float.npy", gray * 1.0)
    write("clear.png", np.dstack([photo, photo[..., 0]]))
    write("deep.png", gray * np.uint16(257))
    cli.fails(f"{COPY} pages.tif -o out.png", "pages.tif", "3 pages", "TIFF")
    cli.fails(f"{COPY} bands.npy -o out.png", "7 channels", "TIFF")
    cli.fails(f"{COPY} clear.png -o out.jpg", "alpha", "PNG")
    cli.fails(f"{COPY} deep.png -o out.jpg", "--depth")
    cli.fails(f"{COPY} float.npy --depth 8 -o out.png", "--data-range")
    cli.fails(f"{COPY} gray.png -o out.heic", ".heic", status=2)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "bmp", "webp", "ppm", "gif", "npy"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_is_named(cli, suffix, share):
    cli(f"{COPY} photo.png -o whole.{suffix} -q")
    data = Path(f"whole.{suffix}").read_bytes()
    Path(f"cut.{suffix}").write_bytes(data[: int(share * len(data))])
    cli.fails(f"denoise cut.{suffix} -o photo.png", f"cut.{suffix}")


def test_what_is_no_image_is_named(cli, photo):
    tifffile.imwrite("shot.NEF", photo)
    Path("notes.png").write_text("hello")
    cli("extract gray.png --count 5 -o patches.npz")
    cli.fails("denoise shot.NEF -o out.png", "shot.NEF", "RAW")
    cli.fails("denoise notes.png -o out.png", "notes.png", "cannot read")
    cli.fails("denoise patches.npz -o out.png", "patches.npz", "image is wanted, not patches")
    cli.fails("denoise -o out.png", "standard input", "empty")
    cli.fails("denoise imageio:chelsea.png -o out.png", "no such file")


def claiming(side):
    """Small files whose headers promise side × side pixels."""
    png, array, tiff = BytesIO(), BytesIO(), BytesIO()
    Image.new("L", (8, 8)).save(png, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png.getvalue()[24:29]
    np.lib.format.write_array_header_1_0(
        array, {"descr": "u1", "fortran_order": False, "shape": (side, side)}
    )
    tifffile.imwrite(tiff, np.zeros((8, 8), np.uint8), metadata=None)
    tiff.seek(0)
    with tifffile.TiffFile(tiff) as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(side)
    return {
        "png": png.getvalue()[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + png.getvalue()[33:],
        "npy": array.getvalue(),
        "tif": tiff.getvalue(),
        "pgm": b"P5 %d %d 255 " % (side, side),
    }


@pytest.mark.parametrize(("side", "cause"), [(40_000, "too short"), (400_000, "--max-")])
def test_headers_are_checked_before_memory_is_taken(tmp_path, side, cause):
    import resource

    for suffix, data in claiming(side).items():
        (tmp_path / f"huge.{suffix}").write_bytes(data)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    lines = process("info", tmp_path, "--jobs", 2, preexec_fn=cap).stderr.decode().splitlines()
    assert len(lines) == 5 and all(cause in line for line in lines[:4]), lines


def test_limits_can_be_moved(cli, gray):
    tifffile.imwrite("pages.tif", np.stack([gray] * 2))
    for option, enough in (("--max-pixels", gray.size), ("--max-pages", 2), ("--max-bytes", 10**5)):
        cli.fails(f"degrade --noise 1 pages.tif {option} {enough // 3 + 1}", "pages.tif", option)
        cli(f"info pages.tif {option} {enough}")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_tells_how_its_upright_pixels_were_quantised(gray, orientation):
    table, tags, file = np.arange(20, 84).reshape(8, 8), Image.Exif(), BytesIO()
    tags[274] = orientation
    picture = Image.fromarray(gray[:43, :61] // 2 + 64)
    picture.save(file, "JPEG", qtables=[table.ravel().tolist()], exif=tags)
    [page] = read_image(file.getvalue()).pages
    (top, left), [steps] = page.storage.jpeg.block_origin, page.storage.jpeg.quantisation
    blocks = (page.pixels[top : top + 40, left : left + 40, 0] - 128.0).reshape(5, 8, 5, 8)
    multiples = dctn(blocks.swapaxes(1, 2), axes=(2, 3), norm="ortho") / np.reshape(steps, (8, 8))
    assert np.abs(multiples - multiples.round())[np.abs(multiples) > 0.3].mean() < 0.03


def test_only_luma_and_chroma_have_quantisation_tables(photo):
    def tables(mode, **settings):
        Image.fromarray(photo).convert(mode).save(file := BytesIO(), "JPEG", **settings)
        return read_image(file.getvalue()).pages[0].storage.jpeg.quantisation

    assert tables("RGB", qtables=[[3] * 64, [5] * 64]) == ((3,) * 64, (5,) * 64, (5,) * 64)
    assert not tables("CMYK") and not tables("RGB", keep_rgb=True)
