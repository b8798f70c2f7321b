"""Named axes, and stacks that are read and written a few planes at a time."""

import gc
import json
import os
import tracemalloc
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import sparsecli
from helpers import as_bytes, files_in, json_lines, noisy, psnr, read, write
from sparsecli.io.formats.tiff import writing
from sparsecli.io.images import open_image
from sparsecli.restoration.shipped import shipped

GREY = {"photometric": "minisblack"}


@pytest.fixture(scope="module")
def scene(gray):
    return gray[30:62, 50:90]


@pytest.fixture(scope="module")
def movie(scene):
    return as_bytes(noisy(np.stack([scene] * 4), 15))


@pytest.fixture(scope="module")
def clean(movie):
    return sparsecli.denoise(movie, 15, axes="TYX")


def method_for(cli, line):
    cli(f"denoise {line} --sigma 15 --strength 0 --report report.jsonl")
    return json.loads(Path("report.jsonl").read_text())["method"]


def axes_in(cli, line):
    return json.loads(cli(f"info {line} --json")).get("axes")


def test_a_stack_is_denoised_as_one_unless_another_method_is_named(cli, scene, movie, clean):
    tifffile.imwrite("in.tif", movie, **GREY)
    cli("denoise in.tif --sigma 15 -o out.tif --residual taken.tif --preview preview.png")
    assert_array_equal(tifffile.imread("out.tif"), clean)
    assert_array_equal(tifffile.imread("taken.tif"), movie.astype(int) - clean)
    alone = np.stack([sparsecli.denoise(plane, 15) for plane in movie])
    cli("denoise in.tif --sigma 15 --method combined -o alone.tif")
    assert_array_equal(tifffile.imread("alone.tif"), alone)
    assert psnr(clean, scene) > psnr(alone, scene) + 1.5 and read("preview.png").any()


def test_what_counts_as_a_volume(cli, movie):
    frames = list(map(Image.fromarray, movie))
    frames[0].save("movie.png", save_all=True, append_images=frames[1:])
    frames[0].save("mixed.tif", save_all=True, append_images=[*frames[1:], frames[0].reduce(2)])
    tifffile.imwrite("two.tif", movie[:2], **GREY)
    tifffile.imwrite("channels.tif", movie, imagej=True, metadata={"axes": "CYX"})
    for line, method in {
        "movie.png": "volume",
        "mixed.tif": "combined",
        "two.tif": "combined",
        "channels.tif": "combined",
        "channels.tif --axes ZYX": "volume",
        "movie.png --axes CYX": "combined",
        "movie.png -d atoms.npz": "patch",
    }.items():
        assert method_for(cli, line) == method, line


@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped"])
def test_a_file_tells_its_axes(cli, kind):
    settings = {"metadata": {"axes": "TZCYX"}} | ({} if kind == "shaped" else {kind: True})
    tifffile.imwrite("in.tif", np.zeros((2, 5, 3, 8, 9), "u2"), **GREY, **settings)
    assert axes_in(cli, "in.tif") == "T=2 Z=5 C=3"
    assert axes_in(cli, "in.tif --axes czTyx") == "C=2 Z=5 T=3"
    cli.fails("denoise in.tif --axes ZYX -o out.tif", "in.tif", "--axes ZYX", "(2, 5, 3, 8, 9)")


def test_series_stand_alone_and_colours_are_no_channels(cli):
    with tifffile.TiffWriter("in.ome.tif") as file:
        for _ in range(2):
            file.write(np.zeros((4, 8, 9, 3), "u1"), photometric="rgb", metadata={"axes": "TYXS"})
    assert axes_in(cli, "in.ome.tif") == "C=2 T=4"


@pytest.mark.parametrize("axes", ["TCYX", "CTYX"])
def test_each_channel_is_a_stack_of_its_own(cli, movie, clean, axes):
    both = np.stack([movie, 255 - movie[::-1]], axis=axes.index("C"))
    tifffile.imwrite("in.tif", both, **GREY, metadata={"axes": axes})
    cli("denoise in.tif --sigma 15 -o out.tif --report report.jsonl")
    first, second = np.moveaxis(tifffile.imread("out.tif"), axes.index("C"), 0)
    assert_array_equal(first, clean)
    assert np.std(second - (255.0 - clean[::-1])) < 1
    [report] = json_lines(Path("report.jsonl").read_text())
    assert [each["sigma"] for each in report["channels"]] == [15, 15]


def test_planes_may_lie_along_any_axis_of_a_file(cli, movie, clean):
    np.save("in.npy", np.moveaxis(movie, 0, 2)[None, None])
    cli("denoise in.npy --axes CZYXT --sigma 15 -o out.npy")
    assert_array_equal(np.load("out.npy"), np.moveaxis(clean, 0, 2)[None, None])
    # Older versions of tifffile store four planes as RGB and alpha.
    tifffile.imwrite("in.tif", movie, photometric="rgb", planarconfig="separate")
    cli("denoise in.tif --axes TYX --sigma 15 -o out.tif")
    assert_array_equal(tifffile.imread("out.tif"), clean)
    tifffile.imwrite("last.tif", np.moveaxis(movie, 0, 2), **GREY)
    cli("degrade last.tif --axes YXT --downscale 2 -o small.tif")
    small = sparsecli.degrade(movie, downscale=2, axes="TYX")
    assert_array_equal(tifffile.imread("small.tif"), np.moveaxis(small, 0, 2))


@pytest.mark.parametrize("axes", ["ZYX", "ZYXS"])
def test_a_lone_sample_may_be_named_or_not(cli, movie, axes):
    tifffile.imwrite("in.tif", movie[..., None], **GREY)
    assert axes_in(cli, f"in.tif --axes {axes}") == "Z=4"


def test_colours_can_be_named_as_channels(cli, movie):
    write("in.png", np.dstack(movie[:3]))
    cli("denoise in.png --axes YXC --sigma 15 --method patch -o out.png")
    alone = [sparsecli.denoise(plane, 15, method="patch") for plane in movie[:3]]
    assert_array_equal(read("out.png"), np.dstack(alone))


def test_inks_that_are_named_as_channels_stay_inks(cli, movie):
    tifffile.imwrite("in.tif", np.dstack(movie), photometric="separated")
    cli("denoise in.tif --axes YXC --sigma 0 -o out.tif")
    with Image.open("out.tif") as out:
        assert out.mode == "CMYK" and np.array_equal(out, np.dstack(movie))


def test_an_array_keeps_its_axes_in_a_tiff_and_gives_cubes(cli):
    np.save("in.npy", np.arange(2 * 5 * 8 * 9, dtype="u2").reshape(2, 5, 8, 9))
    cli("upscale in.npy --axes CZYX -o out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.series[0].shape) == ("CZYX", (2, 5, 16, 18))
    cli("extract in.npy --axes CZYX --patch-size 4x8x8 -o cubes.npz")
    assert len(sparsecli.load("cubes.npz").patches) == 2 * 2 * 2


def test_axes_that_do_not_fit_are_refused(cli, movie):
    cli.fails("denoise gray.png --axes ZYX -o out.png", "--axes ZYX", "(128, 144)")
    cli.fails("denoise photo.png --axes ZYX -o out.png", "--axes ZYX", "(96, 120, 3)")
    cli.fails("denoise gray.png --axes ZZ -o out.png", "--axes", status=2)
    with pytest.raises(sparsecli.SparsecliError, match=r"TZYX.*\(4, 32, 40\)"):
        sparsecli.upscale(movie, axes="TZYX")
    assert sparsecli.degrade(movie, downscale=2).shape == (4, 16, 20)


def test_functions_on_stacks_agree_with_the_commands(cli, movie):
    holes = np.zeros(movie.shape, bool)
    holes[2, 10:14, 10:14] = True
    tifffile.imwrite("in.tif", movie, **GREY)
    tifffile.imwrite("mask.tif", holes * np.uint8(255), **GREY)
    for line, expected in {
        "inpaint --mask mask.tif": sparsecli.inpaint(movie, holes, axes="TYX"),
        "upscale": sparsecli.upscale(movie, axes="TYX"),
        "degrade --noise 9 --missing 0.1": sparsecli.degrade(
            movie, noise=9, missing=0.1, axes="TYX"
        ),
    }.items():
        cli(f"{line} in.tif -o out.tif")
        assert_array_equal(tifffile.imread("out.tif"), expected)
    scores = sparsecli.compare(movie, expected, axes="TYX")
    assert scores._asdict() == json.loads(cli("compare in.tif out.tif --json -o both.tif"))
    assert_allclose(scores.psnr, psnr(movie, expected))
    assert tifffile.imread("both.tif").shape[0] == 4


def test_alpha_stays_and_hidden_colour_has_no_effect(movie):
    first = np.stack([movie, np.full_like(movie, 200)], axis=-1)
    first[1, :8, :8, 1] = 0
    second = first.copy()
    second[1, :8, :8, 0] = 255
    one, other = (sparsecli.denoise(each, 15, axes="TYXS") for each in (first, second))
    hidden = first[..., 1] == 0
    assert_array_equal(one[~hidden], other[~hidden])
    assert_array_equal(other[hidden], second[hidden])
    assert_array_equal(one[..., 1], first[..., 1])


def test_no_data_in_one_plane_stays_and_drags_nothing(cli, movie, clean):
    holed = movie.astype("u2")
    holed[1, 8:16, 8:16] = 9999
    tifffile.imwrite("in.tif", holed, **GREY)
    cli("denoise in.tif --nodata 9999 --sigma 15 -o out.tif")
    found = tifffile.imread("out.tif")
    assert_array_equal(found == 9999, holed == 9999)
    assert psnr(found[holed < 9999], clean[holed < 9999]) > 36


STORAGES = {
    "plain": {},
    "big": {"bigtiff": True, "byteorder": ">"},
    "packed": {"bitspersample": 12},
    "compressed": {"compression": "zlib", "tile": (16, 16)},
    "unlisted": {"imagej": True, "truncate": True, "byteorder": ">", "metadata": {"axes": "ZYX"}},
}


@pytest.mark.parametrize("storage", STORAGES)
def test_a_streamed_stack_has_the_bytes_of_a_piped_one_and_is_whole_or_absent(cli, movie, storage):
    tifffile.imwrite("in.tif", stack := np.tile(movie, (5, 1, 1)).astype("u2"), **STORAGES[storage])
    data = Path("in.tif").read_bytes()
    piped = cli("degrade --noise 5", stdin=data)
    assert 4 < np.std(tifffile.imread(BytesIO(piped)) - stack.astype(int)) < 6
    cli(f"degrade in.tif --noise 5 --in-place --max-bytes {2 * stack[0].nbytes}")
    assert Path("in.tif").read_bytes() == piped
    Path("in.tif").write_bytes(data[: len(data) // 2])
    cli.fails("degrade in.tif --noise 5 --in-place", "in.tif", "truncated")


def test_damage_that_shows_only_half_way_leaves_no_output(cli, movie):
    tifffile.imwrite("in.tif", np.tile(movie, (5, 1, 1)), compression="zlib")
    with tifffile.TiffFile("in.tif") as file:
        start = file.pages[-1].dataoffsets[0]
    with Path("in.tif").open("r+b") as file:
        file.seek(start)
        file.write(bytes(50))
    line = "denoise in.tif --sigma 0 --in-place --residual taken.tif"
    cli.fails(line, "in.tif", "damaged")


def npy_bytes(array):
    np.save(file := BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("format", ["npy", "tiff"])
@pytest.mark.parametrize(
    ("shape", "dtype", "axes"),
    [
        ((9, 12, 14), "u1", None),
        ((9, 12, 14), ">f4", None),
        ((9, 12, 14, 1), "i2", None),
        ((9, 12, 14, 4), "u1", None),
        ((3, 3, 12, 14), "u2", "TCYX"),
        ((9, 12, 14, 2), "u1", "ZYXS"),
        ((9, 3, 14, 12), "u1", "TSXY"),
    ],
)
def test_a_streamed_array_has_the_bytes_of_a_piped_one(cli, shape, dtype, axes, format):
    array = np.random.default_rng(0).integers(1, 200, shape).astype(dtype)
    np.save("in.npy", array)
    stated = f"--axes {axes}" if axes else ""
    line = f"degrade --downscale 2 --noise 5 --format {format} {stated}"
    piped = cli(line, stdin=npy_bytes(array))
    cli(f"{line} in.npy -o out --max-bytes {array.nbytes // 9}")
    assert Path("out").read_bytes() == piped
    cli(f"denoise in.npy --sigma 0 {stated} --in-place")
    assert Path("in.npy").read_bytes() == npy_bytes(array.astype(array.dtype.newbyteorder("=")))


def test_a_tiff_stack_streams_into_an_array(cli, movie, clean):
    tifffile.imwrite("in.tif", movie, **GREY)
    limit = f"--max-bytes {movie[0].nbytes}"
    cli(f"denoise in.tif --sigma 15 -o out.npy --residual taken.npy {limit}")
    assert Path("out.npy").read_bytes() == npy_bytes(clean)
    assert_array_equal(np.load("taken.npy"), movie.astype(int) - clean)


def test_arrays_stream_as_references_masks_and_sources_of_patches(cli, movie):
    np.save("in.npy", movie)
    np.save("mask.npy", movie > 200)
    limit = f"--max-bytes {movie[0].nbytes}"
    assert json.loads(cli(f"compare in.npy in.npy --json {limit}"))["ssim"] == 1
    shipped.cache_clear()  # Its dictionary is larger than the limit, and is not the user's input.
    cli(f"inpaint in.npy --mask mask.npy --method patch -o out.npy {limit} -q")
    assert_array_equal(np.load("out.npy")[movie <= 200], movie[movie <= 200])
    assert cli(f"extract in.npy --count 3 {limit}") == cli("extract --count 3", npy_bytes(movie))
    cli(f"preprocess in.npy -o out.npy {limit}")
    assert np.load("out.npy").shape == movie.shape


@pytest.mark.parametrize(("order", "axes"), [("F", "ZYX"), ("C", "YXZ")])
def test_an_array_whose_planes_are_interleaved_is_held_whole(cli, movie, order, axes):
    np.save("in.npy", np.asarray(movie, order=order))
    line = f"denoise in.npy --axes {axes} --sigma 0 -o out.npy"
    cli.fails(f"{line} --max-bytes {movie.nbytes - 1}", "in.npy", "--max-bytes")
    cli(line)
    assert Path("out.npy").read_bytes() == npy_bytes(movie)


@pytest.mark.parametrize("axes", ["", "--axes ZYX"])
def test_a_streamed_array_is_checked_before_any_work(cli, movie, axes):
    np.save("in.npy", movie)
    line = f"degrade in.npy {axes} --noise 5 --in-place"
    for option, enough in (("pages", 4), ("pixels", movie[0].size), ("bytes", movie[0].nbytes)):
        cli.fails(f"{line} --max-{option} {enough - 1}", "in.npy", f"--max-{option}")
        cli(f"{line} --max-{option} {enough}")
    Path("in.npy").write_bytes(npy_bytes(movie)[:-1])
    cli.fails(line, "in.npy", "truncated")
    with pytest.raises(sparsecli.SparsecliError, match="truncated"):
        open_image(Path("in.npy"))


def test_an_array_that_is_cut_off_while_it_is_open_gives_no_plane(tmp_path):
    np.save(path := tmp_path / "in.npy", np.ones((3, 200, 200)))
    image = open_image(path)
    os.truncate(path, path.stat().st_size - 1)
    assert image.streamed and image.axes == (("Z", 3),) and image.pages[1].pixels.all()
    with pytest.raises(sparsecli.SparsecliError, match="truncated"):
        image.pages[2]


@pytest.mark.parametrize("name", ["in.npy", "in.tif"])
def test_a_file_stays_open_for_as_long_as_its_pages_are_read(cli, movie, name):
    np.save("in.npy", movie)
    tifffile.imwrite("in.tif", movie, **GREY)
    pages = iter(open_image(Path(name)).pages)
    gc.collect()
    assert_array_equal([page.samples() for page in pages], movie)


def test_a_kept_output_leaves_no_draft(cli, movie):
    tifffile.imwrite("in.tif", movie, **GREY)
    Path("out.tif").write_text("kept")
    before = files_in(".")
    cli("denoise in.tif --sigma 0 -o out.tif --residual taken.tif --skip-existing")
    assert files_in(".").items() - before.items() == {("taken.tif", Path("taken.tif").read_bytes())}


def test_large_outputs_become_bigtiff(cli, movie, monkeypatch):
    tifffile.imwrite("in.tif", movie, **GREY)
    monkeypatch.setattr(writing, "_CLASSIC_LIMIT", movie.nbytes)
    cli("degrade in.tif --noise 0 -o out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.is_bigtiff and np.array_equal(file.asarray(), movie)


@pytest.mark.parametrize(("suffix", "save"), [("tif", tifffile.imwrite), ("npy", np.save)])
@pytest.mark.parametrize(
    "line", ["degrade --missing 0.1 -o out.{}", "denoise --sigma 0 -o out.{}", "info"]
)
def test_memory_holds_a_few_planes(cli, line, suffix, save):
    save(f"in.{suffix}", stack := np.zeros((100, 128, 256), "f"))
    line = line.format(suffix)
    cli(f"{line} gray.png")  # Imports would count too.
    tracemalloc.start()
    try:
        cli(f"{line} in.{suffix} --jobs 1")
        assert tracemalloc.get_traced_memory()[1] < stack.nbytes / 3
    finally:
        tracemalloc.stop()


def test_preprocessing_names_what_is_no_longer_true(cli, scene):
    notes = '<GDALMetadata><Item name="SCALE" sample="0" role="scale">0.5</Item></GDALMetadata>'
    tags = [(42112, "s", 0, notes), (42113, "s", 0, "999"), (34675, "B", 4, b"none")]
    tifffile.imwrite("in.tif", scene.astype("u2"), extratags=tags)
    cli("preprocess in.tif -o out.tif", warns="GDAL scale and offset, ICC profile, no-data value")
    with tifffile.TiffFile("out.tif") as file:
        tags = file.pages.first.tags
        assert 42113 not in tags and 34675 not in tags and "scale" not in tags[42112].value
