"""Scientific, geographic and camera files come through meaning the same.

Outputs are reopened by readers that we do not write with: GDAL, ome-types and exifread.
"""

import gzip
import json
import shutil
import struct
import zlib
from dataclasses import fields, is_dataclass, replace
from io import BytesIO
from pathlib import Path

import exifread
import numpy as np
import ome_types
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps, ImageSequence, IptcImagePlugin
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine, RPCTransformer

import sparsecli
from helpers import CASES, as_file, json_lines, png_chunks, read, with_chunks, with_segments, write
from sparsecli.io.formats.npy import write_array
from sparsecli.io.images import read_image
from sparsecli.io.metadata.record import Header, Kind, Metadata
from sparsecli.io.storage import NpyStorage, Regrouping, Scaling, Storage, Timing
from sparsecli.io.wrapping import pack_wrapping, wrap_pixels

COPY = "denoise --sigma 0"
XMP = b"http://ns.adobe.com/xap/1.0/\0"


@pytest.fixture(autouse=True)
def cases(cli):
    shutil.copytree(CASES, ".", dirs_exist_ok=True)
    packed = Path("imagej-16bit-palette.tif.gz")
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))


def tiff(name):
    return tifffile.TiffFile(BytesIO(Path(name).read_bytes()))


def exif_in(name):
    return exifread.process_file(BytesIO(Path(name).read_bytes()))


def ome_in(name):
    return ome_types.from_xml(tiff(name).ome_metadata)


# ---- What the numbers mean


@pytest.mark.parametrize(
    "name",
    [
        "imagej-16bit-lut",
        "imagej-16bit-palette",
        "imagej-8bit-lut-stack",
        "cmyk-spot",
        "float-min-is-white",
        "icclab",
        "alpha-not-last",
        "unlisted-tags",
        "geo-mask-page",
        "geo-nodata",
        "geo-nodata-zero",
        "geo-scale-offset",
        "imagej-roi",
    ],
)
def test_a_copy_has_the_same_numbers_and_tags(cli, name):
    write("empty.png", np.zeros(tiff(f"{name}.tif").pages[0].shape[:2], bool))
    cli(f"inpaint {name}.tif --mask empty.png -o out.tif", warns="nothing was selected")
    for old, new in zip(tiff(f"{name}.tif").pages, tiff("out.tif").pages, strict=True):
        assert_array_equal(new.asarray(), old.asarray(), strict=True)
        for tag in old.tags:
            if tag.name != "StripOffsets":
                np.testing.assert_equal(new.tags[tag.code].value, tag.value, tag.name)


def test_a_display_table_is_never_applied_to_measurements(cli):
    source = tiff("imagej-8bit-lut-stack.tif")
    cli(f"{COPY} imagej-8bit-lut-stack.tif --depth float -o out.tif")
    assert_array_equal(tiff("out.tif").asarray(), source.asarray())
    assert_array_equal(tiff("out.tif").pages[0].colormap, source.pages[0].colormap)
    cli(f"{COPY} imagej-16bit-lut.tif -o out.png", warns="tag 320 (ColorMap)")
    plane = source.asarray()[0]
    tifffile.imwrite("inverted.tif", plane, photometric="miniswhite", description="ImageJ=1.54f")
    cli(f"{COPY} inverted.tif --depth float -o out.tif")
    assert_array_equal(tiff("out.tif").asarray(), plane)
    assert tiff("out.tif").pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE


def test_alpha_is_wherever_its_tag_says(cli):
    cli("denoise alpha-not-last.tif --sigma 3 -o out.tif")
    old, new = (tiff(name).pages[0] for name in ("alpha-not-last.tif", "out.tif"))
    assert new.extrasamples == old.extrasamples
    assert_array_equal(new.asarray()[..., 3], old.asarray()[..., 3])
    assert (new.asarray()[..., :3] != old.asarray()[..., :3]).any()
    tifffile.imwrite("two.tif", old.asarray(), photometric="rgb", extrasamples=[2, 2])
    cli("denoise two.tif --sigma 30 -o out.tif")
    assert_array_equal(tiff("out.tif").asarray()[..., 3:], old.asarray()[..., 3:])


def test_inks_keep_their_colours(cli):
    cli.fails(f"{COPY} cmyk-spot.tif -o out.jpg", "4 channels")
    cli(f"{COPY} icclab.tif -o offset.png", warns="LAB colours")
    signed = tiff("icclab.tif").asarray() ^ np.uint8([0, 128, 128])
    tifffile.imwrite("signed.tif", signed, photometric="cielab")
    cli(f"{COPY} signed.tif -o signed.png", warns="LAB colours")
    assert_array_equal(read("offset.png"), read("signed.png"))


def test_a_profile_fits_the_pixels(cli, gray):
    cli(f"{COPY} grey-palette-rgb-profile.png -o out.png")
    with Image.open("out.png") as out:
        assert out.mode == "RGB" and out.info["icc_profile"][16:20] == b"RGB "
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    write("wrong.jpg", gray, icc_profile=profile)
    cli(f"{COPY} wrong.jpg -o out.png", warns="ICC profile")
    assert "icc_profile" not in Image.open("out.png").info


# ---- Microscopes


def test_an_ome_file_never_points_back_at_its_input(cli):
    cli("denoise self-named.ome.tif --sigma 80 -o clean.ome.tif")
    planes = [sparsecli.denoise(plane, 80) for plane in tifffile.imread("self-named.ome.tif")]
    assert_array_equal(tifffile.imread("clean.ome.tif"), planes)
    blocks = ome_in("clean.ome.tif").images[0].pixels.tiff_data_blocks
    assert [(block.ifd, block.uuid) for block in blocks] == [(0, None), (1, None)]
    assert b"self-named" not in cli("denoise self-named.ome.tif --sigma 80")


def test_one_of_a_set_of_ome_files_stays_in_it_only_under_its_name(cli):
    head, _, tail = tiff("self-named.ome.tif").ome_metadata.rpartition("self-named")
    text = f"{head}other{tail.replace('0f0e', '1f1e')}"
    tifffile.imwrite(
        "self-named.ome.tif", np.eye(24, 32, dtype="u2"), description=text, metadata=None
    )
    cli(f"{COPY} self-named.ome.tif --out-dir out")
    assert tiff("out/self-named.ome.tif").ome_metadata == text
    cli(f"{COPY} self-named.ome.tif -o renamed.ome.tif", warns="points to other files")
    assert not tiff("renamed.ome.tif").is_ome


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("upscale", [(64, 48, 0.25, "uint16"), (40, 32, 1, "uint16")]),
        ("degrade --downscale 3 --depth float", [(10, 8, 1.5, "float"), (6, 5, 6, "float")]),
    ],
)
def test_each_ome_series_states_its_own_size(cli, line, expected):
    cli(f"{line} two-series.ome.tif -o out.ome.tif")
    series = [image.pixels for image in ome_in("out.ome.tif").images]
    assert [(x.size_x, x.size_y, x.physical_size_y, x.type.value) for x in series] == expected
    assert [x.shape for x in tiff("out.ome.tif").series] == [(y, x) for x, y, *_ in expected]


def test_selections_are_never_left_in_the_wrong_place(cli, gray):
    cli("upscale imagej-roi.tif -o out.tif", warns="ImageJ ROI")
    roi = tiff("imagej-roi.tif").imagej_metadata["ROI"]
    assert "ROI" not in tiff("out.tif").imagej_metadata
    notes = {"Info": "Grüße", "Overlays": [roi, roi], "Labels": ["a", "b"], "xorigin": 3}
    tifffile.imwrite("in.tif", np.stack([gray] * 2), imagej=True, byteorder=">", metadata=notes)
    cli("upscale in.tif -o out.tif", warns="ImageJ overlays")
    kept = tiff("out.tif").imagej_metadata
    assert [kept.get(key) for key in notes] == ["Grüße", None, ["a", "b"], 6]
    shape = '<ROI ID="ROI:0"><Union><Point ID="Shape:0" X="6" Y="4"/></Union></ROI>'
    text = tiff("self-named.ome.tif").ome_metadata.replace(
        "</Image>", f'<ROIRef ID="ROI:0"/></Image>{shape}'
    )
    tifffile.tiffcomment("self-named.ome.tif", text)
    cli("upscale self-named.ome.tif -o out.ome.tif", warns="OME ROIs")
    assert ome_in("self-named.ome.tif").rois and not ome_in("out.ome.tif").rois


def test_imagej_calibrations_stay_true(cli, gray):
    cli("upscale imagej-1um.tif -o out.tif")
    assert tiff("out.tif").pages[0].resolution == (2, 2)
    assert tiff("out.tif").imagej_metadata["unit"] == "um"
    notes = {"min": 257, "max": 2570, "cf": 0, "c0": -5, "c1": 2}
    tifffile.imwrite("in.tif", gray.astype("u2"), imagej=True, metadata=notes)
    cli(f"{COPY} in.tif --depth 8 -o out.tif")
    assert [tiff("out.tif").imagej_metadata.get(key) for key in notes] == [1, 10, 0, -5, 2 * 257]


def test_pages_keep_their_own_tags_and_lie_in_one_piece(cli, gray):
    with tifffile.TiffWriter("in.tif", bigtiff=True) as file:
        for number in range(3):
            file.write(gray, metadata=None, extratags=[(65000, "Q", 1, number)])
    cli(f"{COPY} in.tif -o out.tif")
    pages = tiff("out.tif").pages
    assert [(x.tags[65000].value, x.tags[65000].dtype) for x in pages] == [(0, 4), (1, 4), (2, 4)]
    assert np.diff([page.dataoffsets[0] for page in pages]).tolist() == [gray.size] * 2


# ---- Maps


def write_map(name, array, **settings):
    height, width = array.shape
    return rasterio.open(name, "w", "GTiff", width, height, 1, dtype=array.dtype, **settings)


@pytest.mark.parametrize(
    "line", ["upscale", "upscale --scale 2.7", "upscale --size 151x170", "degrade --downscale 2"]
)
@pytest.mark.parametrize("kind", ["Area", "Point"])
def test_the_map_stays_where_it_is(cli, gray, line, kind):
    with write_map("turned.tif", gray, crs=32633, transform=Affine(8, 6, 5e5, 6, -8, 4e6)) as file:
        file.update_tags(AREA_OR_POINT=kind)
        file.write(gray, 1)
    for name in ("turned.tif", "geo-pixel-is-point.tif", "geo-scale-offset.tif"):
        cli(f"{line} {name} -o out.tif")
        with rasterio.open(name) as old, rasterio.open("out.tif") as new:
            assert new.crs == old.crs and new.width != old.width
            assert_allclose(new.bounds, old.bounds, rtol=0, atol=1e-6)


def test_control_points_and_camera_models_follow_the_pixels(cli, gray):
    points = [
        GroundControlPoint(row, col, 10 + col, 50 - row) for row, col in ((1, 2), (9, 2), (1, 7))
    ]
    one, across, down = np.eye(3, 20).tolist()
    model = RPC(0, 1, 50, 1, one, down, 60, 64, 10, 1, one, across, 70, 72)
    with write_map("in.tif", gray, crs=4326, gcps=points, rpcs=model) as file:
        file.update_tags(AREA_OR_POINT="Point")
        file.write(gray, 1)
    cli("upscale in.tif -o out.tif")

    def places(name):
        with rasterio.open(name) as file, RPCTransformer(file.rpcs) as camera:
            return [*((x.row, x.col) for x in file.gcps[0]), camera.rowcol(10.3, 50.2, op=float)]

    assert_allclose(places("out.tif"), 2 * np.array(places("in.tif")))


def masked(name):
    with rasterio.open(name) as file:
        return file.read(1, masked=True)


def test_a_hole_in_a_map_keeps_its_place_and_drags_nothing_down(cli):
    cli("upscale geo-nodata.tif -o out.tif")
    old, new = masked("geo-nodata.tif"), masked("out.tif")
    assert_array_equal(new.mask, np.kron(old.mask, np.ones((2, 2))))
    assert (new.data == -9999).sum() == 256
    assert_allclose([new.min(), new.max()], [old.min(), old.max()], atol=10)


def test_no_data_has_no_effect_and_no_other_pixel_becomes_it(cli):
    cli("denoise geo-nodata-zero.tif --sigma 8 -o out.tif")
    old, new = masked("geo-nodata-zero.tif"), masked("out.tif")
    assert old.mask.sum() == 67 and (new.mask == old.mask).all()
    expected = sparsecli.denoise(old.astype("f").filled(np.nan), 8, data_range=255)
    assert np.abs(new - expected.clip(1)).max() <= 0.5
    cli("degrade geo-nodata-zero.tif --noise 200 -o out.tif")
    assert (masked("out.tif").mask == old.mask).all() and masked("out.tif").min() == 1


def test_no_data_can_be_named(cli):
    heights = tifffile.imread("heights.tif")
    holes = heights == -9999
    for line in ("denoise --sigma 1", "upscale"):
        cli(f"{line} heights.tif --nodata -9999 -o out.npy")
        assert np.unique(np.load("out.npy"))[1] > heights[~holes].min() - 0.1 * np.ptp(
            heights[~holes]
        )
    np.save("other.npy", np.where(holes, 0, heights + 1))
    [scores] = json_lines(
        cli("compare heights.tif other.npy --nodata -9999 --data-range 100 --json")
    )
    assert scores["psnr"] == pytest.approx(40, abs=0.01) and scores["ssim"] > 0.999
    assert np.load(BytesIO(cli("extract heights.tif --nodata -9999")))["patches"].min() > -9999


def test_inpaint_fills_the_no_data_that_is_selected_or_else_all_of_it(cli):
    old = masked("geo-nodata.tif")
    half = old.mask & (np.arange(32) < old.mask.nonzero()[1].mean())
    write("half.png", half)
    for option, left in (("--mask half.png", old.mask & ~half), ("", False)):
        cli(f"inpaint geo-nodata.tif {option} -o out.tif")
        assert (masked("out.tif").mask == left).all() and masked("out.tif").min() >= old.min()


def test_values_mean_the_same_at_another_depth(cli):
    def meant(name):
        with rasterio.open(name) as file:
            return file.read(1) * file.scales[0] + file.offsets[0]

    cli(f"{COPY} geo-scale-offset.tif --depth 8 -o out.tif")
    assert_allclose(meant("out.tif"), meant("geo-scale-offset.tif"), atol=0.001 * 257 / 2)
    for name, option in (("geo-nodata.tif", "8 --data-range 1e6"), ("geo-nodata-zero.tif", "16")):
        cli(f"{COPY} {name} --depth {option} -o out.tif")
        assert_array_equal(masked("out.tif").mask, masked(name).mask)


def test_no_data_is_inverted_with_the_pixels(cli):
    values = np.uint8([[7, 248, 100]])
    tifffile.imwrite("in.tif", values, photometric="miniswhite", extratags=[(42113, "s", 0, "7")])
    cli("degrade in.tif --noise 20 -o out.tif")
    assert tiff("out.tif").pages[0].nodata == 7
    assert (tiff("out.tif").asarray() == values).tolist() == [[True, False, False]]


@pytest.mark.parametrize("code", [280, 281])
def test_a_stated_bound_is_left_out_once_a_value_passes_it(cli, code):
    tifffile.imwrite("in.tif", np.full((9, 9), 100, "u1"), extratags=[(code, "H", 1, 100)])
    cli(f"{COPY} in.tif -o same.tif")
    cli("degrade in.tif --noise 5 -o out.tif", warns=f"tag {code}")
    assert code in tiff("same.tif").pages[0].tags and code not in tiff("out.tif").pages[0].tags


def test_old_statistics_are_left_out(cli, gray):
    with write_map("in.tif", gray, transform=Affine.scale(2)) as file:
        file.write(gray, 1)
        file.update_tags(1, STATISTICS_MEAN=100, SENSOR="kept")
    cli("denoise in.tif --sigma 3 -o out.tif", warns="GDAL statistics")
    with rasterio.open("out.tif") as file:
        assert file.tags(1) == {"SENSOR": "kept"}


@pytest.mark.parametrize(("line", "scale"), [("denoise --sigma 4", 1), ("upscale", 2)])
def test_a_mask_page_stays_one(cli, line, scale):
    cli(f"{line} geo-mask-page.tif -o out.tif")
    old = masked("geo-mask-page.tif").mask
    assert old.any() and tiff("out.tif").pages[1].is_mask
    assert_array_equal(masked("out.tif").mask, np.kron(old, np.ones((scale, scale))))


@pytest.mark.parametrize(
    "line",
    [
        "denoise --sigma 20",
        "upscale",
        "degrade --downscale 2",
        "degrade --disk 2",
        "deblur --gaussian 0.6",
        "inpaint --hot-pixels -q",
    ],
)
def test_hidden_colour_has_no_effect_on_what_shows(cli, line):
    sprite = read("sprite.png")
    write("other.png", np.where(sprite[..., 3:] == 0, np.uint8([0, 255, 0, 0]), sprite))
    first, second = (read(BytesIO(cli(f"{line} {name}.png"))) for name in ("sprite", "other"))
    assert_array_equal(first[first[..., 3] > 0], second[first[..., 3] > 0])


def test_codes_carry_the_tags(cli):
    cli("encode geo-pixel-is-point.tif -d atoms.npz | decode -d atoms.npz -o out.tif")
    with rasterio.open("geo-pixel-is-point.tif") as old, rasterio.open("out.tif") as new:
        assert (new.bounds, new.crs) == (old.bounds, old.crs)
    # The first release wrote these codes of a corner of it.
    released = CASES.parent / "released"
    cli(f"decode {CASES}/geo-codes.npz -d {released}/v1/dictionary.npz -o out.tif")
    with rasterio.open("out.tif") as new:
        assert (new.bounds.left, new.bounds.top, new.crs) == (499985, 4000015, old.crs)


# ---- Codes

VERSION_2_WRAPPINGS = json.loads((CASES.parent / "released/v2/wrappings.json").read_text())


def records_of(image):
    return [(page.metadata, page.storage, page.lost) for page in image.pages]


@pytest.mark.parametrize("source", VERSION_2_WRAPPINGS)
def test_codes_of_version_2_hold_all_that_their_files_said(source):
    """A source is a file's name, and any axes that were stated for it."""
    Path("stack.npy").write_bytes(write_array(np.zeros((2, 5, 6), np.uint8)))
    name, *axes = source.split()
    image = read_image(Path(name).read_bytes(), name, *axes)
    text = json.dumps(VERSION_2_WRAPPINGS[source]).encode()
    planes = [page.pixels for page in image.pages]
    found = wrap_pixels(planes, {"file": np.frombuffer(text, np.uint8)})
    assert records_of(found) == records_of(image)


def with_every_field_set(record):
    """Fields that are at their defaults get other values."""
    others = {bool: True, bytes: b"x", str: "x", tuple: (1, 2), int: 3, type(None): 4}
    changes = {}
    for field in fields(record):
        value = getattr(record, field.name)
        if is_dataclass(value):
            changes[field.name] = with_every_field_set(value)
        elif value == field.default:
            changes[field.name] = others[type(value)]
    return replace(record, **changes)


def test_codes_carry_every_field_of_the_records():
    image = read_image(Path("unlisted-tags.tif").read_bytes())
    [page] = image.pages
    metadata = replace(page.metadata, text=(("Key", "text"),), resolution=(1.5, 2, "cm"))
    storage = Storage(
        timing=Timing(40),
        regrouping=Regrouping("YXC", (1, 2, 3), "YXS"),
        tiff=page.storage.tiff,
        npy=NpyStorage(axes="YX"),
        scaling=Scaling(0.5, 3, "int16"),
    )
    metadata = replace(metadata, header=Header("fits", (b"cards",), (2, 3), None, "history"))
    page = replace(
        page, metadata=with_every_field_set(metadata), storage=with_every_field_set(storage)
    )
    page = replace(page, storage=replace(page.storage, folder=None))  # Codes hold no paths.
    image = replace(image, pages=[page.with_lost("something")])
    assert records_of(wrap_pixels([page.pixels], pack_wrapping(image))) == records_of(image)
    assert {kind.field for kind in Kind} == {field.name for field in fields(Metadata)}


# ---- Cameras


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png", "webp"])
def test_text_keeps_its_bytes(cli, suffix):
    cli(f"upscale exif-utf8-artist.jpg -o first.{suffix} -q")
    cli(f"denoise first.{suffix} --sigma 3 -o second.jpg")
    assert "Müller & Söhne".encode() in Path(f"first.{suffix}").read_bytes()
    assert exif_in("second.jpg")["Image Artist"].values == "Atelier Müller & Söhne Test"


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png", "gif", "pgm"])
def test_a_comment_keeps_its_bytes(cli, gray, suffix):
    write("in.jpg", gray, comment="Müller".encode("latin-1"))
    cli(f"denoise in.jpg --sigma 3 -o out.{suffix}")
    assert "Müller".encode("latin-1") in Path(f"out.{suffix}").read_bytes()


def test_a_makernote_stays_where_its_offsets_point_or_goes(cli):
    cli("upscale exif-makernote.jpg -o out.jpg")
    assert exif_in("out.jpg")["MakerNote ImageType"].values == "Test image type"
    assert exif_in("out.jpg")["MakerNote FirmwareVersion"].values == "Test firmware 1.0"
    cli("denoise exif-makernote.jpg --sigma 3 -o out.tif", warns="MakerNote")
    assert exif_in("out.tif")["Image Make"].values == "Canon"
    assert b"Test firmware" not in Path("out.tif").read_bytes()


def magenta_in(picture):
    return (np.abs(read(BytesIO(picture)) - np.array([255, 0, 255])).max(axis=2) < 60).any()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_what_inpaint_removed_is_gone_from_the_thumbnail(cli, suffix):
    line = f"inpaint exif-thumbnail.jpg --mask exif-thumbnail-mask.png -o out.{suffix}"
    cli(line, warns="EXIF thumbnail" if suffix == "tif" else None)
    old, new = exif_in("exif-thumbnail.jpg"), exif_in(f"out.{suffix}")
    assert magenta_in(old["JPEGThumbnail"]) and new["Image Model"].values == "Test"
    assert old["JPEGThumbnail"][-60:] not in Path(f"out.{suffix}").read_bytes()
    assert suffix == "tif" or not magenta_in(new["JPEGThumbnail"])


def test_no_preview_of_the_old_pixels_survives(cli, photo):
    small, exif = as_file(photo[:16, :16], "JPEG"), Image.Exif()
    exif.get_ifd(34665)[37500] = b"Maker" + small
    resource = b"8BIM" + struct.pack(">HHI", 1036, 0, len(small)) + small
    packet = b'<x a:b="kept"><xmp:Thumbnails><i>/9j/4AAQ</i></xmp:Thumbnails></x>'
    segments = (13, b"Photoshop 3.0\0" + resource), (1, XMP + packet), (4, small), (5, b"Own")
    Path("in.jpg").write_bytes(with_segments(as_file(photo, "JPEG", exif=exif), *segments) + small)
    said = cli.run("denoise in.jpg --sigma 3 -o out.jpg").stderr
    names = ["in the EXIF", "Photoshop thumbnail", "XMP thumbnail", "APP4", "follows the picture"]
    assert said.count("\n") == 1 and all(name in said for name in names), said
    out = Path("out.jpg").read_bytes()
    assert small[-40:] not in out and b'<x a:b="kept"></x>' in out
    assert b"Maker" in out and Image.open("out.jpg").app["APP5"] == b"Own"


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg", "bmp"])
def test_each_resolution_follows_its_own_side(cli, gray, suffix):
    write(f"in.{suffix}", gray[:20, :24], dpi=(100, 150))
    cli(f"upscale in.{suffix} --size 48x60 -o out.{suffix}")
    assert_allclose(np.float64(Image.open(f"out.{suffix}").info["dpi"]), (200, 450), atol=0.1)


def test_each_resolution_in_exif_and_xmp_follows_its_own_side(cli, gray):
    exif = Image.Exif()
    exif[282], exif[283] = 100, 150
    packet = b'<x tiff:XResolution="100/1" tiff:YResolution="150/1"/>'
    write("in.jpg", gray[:20, :24], exif=exif, xmp=packet)
    cli("upscale in.jpg --size 48x60 -o out.jpg")
    assert [exif_in("out.jpg")[f"Image {x}Resolution"].values[0] for x in "XY"] == [200, 450]
    assert Image.open("out.jpg").info["xmp"] == packet.replace(b"100", b"200").replace(
        b"150", b"450"
    )


def test_resolutions_turn_with_the_picture_and_keep_their_size_in_another_unit(cli, gray):
    turned = [(274, "H", 1, 6)]
    tifffile.imwrite("in.tif", gray, resolution=(100, 200), resolutionunit=3, extratags=turned)
    cli(f"{COPY} in.tif -o out.jpg")
    assert Image.open("out.jpg").info["dpi"] == (508, 254)


def test_the_sensor_keeps_its_size(cli):
    cli("upscale exif-focal-plane.jpg -o out.jpg")
    names = ["FocalPlaneXResolution", "FocalPlaneYResolution", "ExifImageWidth", "ExifImageLength"]
    assert [exif_in("out.jpg")[f"EXIF {name}"].values[0] for name in names] == [4000, 4000, 128, 96]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_subject_stays_in_its_area(cli, orientation):
    picture, exif = np.zeros((20, 30), np.uint8), Image.Exif()
    picture[4:7, 7:12], exif[274] = 255, orientation
    exif.get_ifd(34665)[37396] = (9, 5, 5, 3)
    write("in.png", picture, exif=exif)
    cli(f"{COPY} in.png -o out.png")
    rows, columns = read("out.png").nonzero()
    area = [columns.mean(), rows.mean(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert exif_in("out.png")["EXIF SubjectArea"].values == area


def test_xmp_follows_the_pixels(cli, photo):
    packet = b'<x tiff:XResolution="72/1" exif:PixelXDimension="120"><exif:SubjectArea/></x>'
    write("in.jpg", photo, xmp=packet)
    cli("upscale in.jpg -o out.jpg", warns="XMP regions")
    expected = b'<x tiff:XResolution="144/1" exif:PixelXDimension="240"></x>'
    assert Image.open("out.jpg").info["xmp"] == expected


def test_captions_are_kept_or_named(cli):
    caption = IptcImagePlugin.getiptcinfo(Image.open("iptc.jpg"))
    cli("denoise iptc.jpg --sigma 5 -o out.jpg | denoise iptc.jpg --sigma 5 -o out.tif")
    cli("denoise out.tif --sigma 5 -o back.jpg")
    for name in ("out.jpg", "out.tif", "back.jpg"):
        assert IptcImagePlugin.getiptcinfo(Image.open(name)) == caption and caption
    cli("denoise iptc.jpg --sigma 5 -o out.png", warns="IPTC")


def test_what_cannot_be_kept_is_named(cli, photo):
    cli("denoise two-frames.mpo --sigma 5 -o out.png", warns="frames of the MPO")
    cli(f"{COPY} unlisted-tags.tif -o out.png", warns="tag 297 (PageNumber), tag 65000")
    tifffile.imwrite("long.tif", photo, description="x" * 70_000)
    cli(f"{COPY} long.tif -o out.jpg", warns="too long")
    with tifffile.TiffWriter("pyramid.tif") as file:
        file.write(photo, subifds=1)
        file.write(photo[::2, ::2], subfiletype=1)
    cli(f"{COPY} pyramid.tif -o out.tif", warns="pyramid")


# ---- PNG


def test_an_animation_is_turned_once(cli):
    cli("denoise apng-orientation.png --sigma 0 -o out.png")
    frames = (ImageSequence.Iterator(Image.open(x)) for x in ("apng-orientation.png", "out.png"))
    for old, new in zip(*frames, strict=True):
        assert new.getexif()[274] == 1
        assert_array_equal(new, ImageOps.exif_transpose(old))


def test_chunks_follow_the_rules_of_png(cli, gray):
    chunks = (b"prVt", b"safe"), (b"prVT", b"unsafe"), (b"sCAL", b"\1" + b"0.5\0" + b"3")
    Path("in.png").write_bytes(with_chunks(as_file(gray, "PNG"), *chunks))
    cli("upscale in.png -o out.png", warns="PNG chunk prVT")
    kept = dict(png_chunks(Path("out.png").read_bytes()))
    assert (kept["prVt"], kept["sCAL"]) == (b"safe", b"\1" + b"0.25\0" + b"1.5")
    assert "prVT" not in kept


def test_a_background_colour_is_kept_only_at_its_own_depth(cli, gray):
    Path("in.png").write_bytes(with_chunks(as_file(gray, "PNG"), (b"bKGD", b"\0\x80")))
    assert "bKGD" in dict(png_chunks(cli(f"{COPY} in.png")))
    assert "bKGD" not in dict(png_chunks(cli(f"{COPY} in.png --depth 16", warns="chunk bKGD")))


def test_exif_that_imagemagick_wrote_as_text_is_exif(cli, gray):
    exif = Image.Exif()
    exif[274] = 3
    text = f"\nexif\n {len(exif.tobytes())}\n{exif.tobytes().hex()}\n".encode()
    chunk = b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(text)
    Path("in.png").write_bytes(with_chunks(as_file(gray, "PNG"), chunk))
    cli(f"{COPY} in.png -o out.png")
    assert_array_equal(read("out.png"), gray[::-1, ::-1])
    assert exif_in("out.png")["Image Orientation"].values == [1]


def test_damaged_metadata_is_named_and_fails_nothing(cli, gray):
    chunks = (b"iCCP", b"x\0\0junk"), (b"pHYs", b"?"), (b"eXIf", b"MM\0*\xff\xff\xff\xff")
    Path("in.png").write_bytes(with_chunks(as_file(gray, "PNG"), *chunks))
    cli(f"{COPY} in.png -o out.png", warns="damaged EXIF, damaged PNG chunk iCCP, damaged PNG")
    assert_array_equal(read("out.png"), gray)
    text = tiff("two-series.ome.tif").ome_metadata.replace('"0.5"', '"half"')
    tifffile.tiffcomment("two-series.ome.tif", text)
    cli("upscale two-series.ome.tif -o out.tif", warns="damaged axes")
