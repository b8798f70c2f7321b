"""Planes that are too large for memory. Here the sizes that count as large are made small."""

import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import libraries
import sparsecli
from helpers import as_bytes, json_lines, noisy, psnr
from libraries import COPY, write_zarr
from sparsecli.imaging.bands import Banding


@pytest.fixture
def banded(monkeypatch):
    for module in ("api.banded", "io.image", "io.formats.npy", "io.formats.tiff.reading"):
        monkeypatch.setattr(f"sparsecli.{module}.LARGE_BYTES", 2**12)
    monkeypatch.setattr("sparsecli.api.banded._MOST_PIXELS", 2**12)


@pytest.fixture
def tall(coins):
    return np.vstack([coins, coins[::-1]] * 4)[:1101, :60]


@given(
    st.integers(1, 3000),
    st.integers(1, 400),
    st.integers(0, 70),
    st.sampled_from(["1", "1/3", "2", "5/2"]),
)
def test_bands_give_each_row_once_and_see_their_margins(height, rows, margin, ratio):
    bands = Banding(margin, factor=Fraction(ratio)).bands(height, rows)
    given = [row for band in bands for row in range(band.given.start, band.given.stop)]
    assert given == list(range(int(height * Fraction(ratio))))
    for band in bands:
        assert band.seen.start * band.ratio + band.kept.start == band.given.start
        assert band.seen.start <= max(band.own.start - margin, 0)
        assert band.seen.stop >= min(band.own.stop + margin, height)


@pytest.mark.parametrize("suffix", ["npy", "tif", "fits", "nii", "mrc", "zarr"])
def test_degrading_in_bands_gives_what_whole_planes_would(cli, banded, tall, suffix):
    np.save("first.npy", volume := np.stack([tall, tall[::-1], tall // 2]).astype("f4"))
    cli(f"{COPY} first.npy --axes ZYX -o in.{suffix}")
    words = "--gaussian 0.25,2,2 --downscale 2 --noise 3 --missing 0.1"
    cli(f"degrade in.{suffix} {words} -o out.{suffix}")
    cli(f"{COPY} out.{suffix} -o out.npy -q --in-place")
    options = {"gaussian": (0.25, 2, 2), "downscale": 2, "noise": 3, "missing": 0.1}
    assert_allclose(np.load("out.npy"), sparsecli.degrade(volume, axes="ZYX", **options), atol=1e-3)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"compression": "zlib", "rowsperstrip": 7},
        {"compression": "lzw", "tile": (48, 32)},
        {"byteorder": ">"},
    ],
)
def test_a_large_tiff_of_any_layout(cli, banded, tall, layout):
    samples = np.dstack([tall, tall // 2, tall[::-1], tall | 1]) * np.uint16(201)
    tifffile.imwrite("in.tif", samples, photometric="rgb", resolution=(72, 72), **layout)
    cli("degrade in.tif --noise 300 -o out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert_array_equal(file.asarray(), sparsecli.degrade(samples, noise=300, axes="YXS"))
        assert file.pages[0].is_tiled == ("compression" in layout) and file.pages[0].resolution == (
            72,
            72,
        )


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("denoise", {}),
        ("upscale --scale 2", {"scale": 2}),
        ("deblur --gaussian 1 --exact --sigma 12", {"gaussian": 1, "exact": True, "sigma": 12}),
    ],
)
def test_restoring_in_bands_leaves_no_seam(cli, banded, tall, line, options):
    write_zarr("in.zarr", image := as_bytes(noisy(sparsecli.degrade(tall, gaussian=1), 12)), "yx")
    cli(f"{line} in.zarr -o out.zarr --report report.jsonl")
    [result], whole = (
        libraries.zarr_values("out.zarr"),
        getattr(sparsecli, line.split()[0])(image, **options),
    )
    assert len(json_lines(Path("report.jsonl").read_text())[0]["bands"]) > 1
    assert min(map(psnr, result + 0.1, whole)) > 38
    [(_, multiscale)] = libraries.zarr_images("out.zarr")
    assert multiscale["datasets"][0]["coordinateTransformations"][0]["scale"][0] == 1 / options.get(
        "scale", 1
    )


def test_no_plane_is_ever_whole(cli, banded):
    write_zarr("in.zarr", plane := np.ones((40_000, 500), "u1"), "yx", chunks=(256, 256))
    cli(f"{COPY} gray.png -o first.zarr")  # Imports take memory too.
    tracemalloc.start()
    try:
        cli("degrade in.zarr --noise 1 -o out.zarr")
        assert tracemalloc.get_traced_memory()[1] < plane.nbytes / 2
    finally:
        tracemalloc.stop()


def test_chunks_that_span_planes_are_read_in_runs(cli, monkeypatch):
    volume = np.arange(2 * 23 * 80, dtype="u2").reshape(2, 23, 8, 10)
    write_zarr("in.zarr", volume, "czyx", chunks=(2, 10, 4, 4))
    monkeypatch.setattr("sparsecli.io.formats.zarr.reading._RUN_BYTES", 500)
    cli(f"{COPY} in.zarr -o out.zarr")
    assert_array_equal(libraries.zarr_values("out.zarr")[0], volume)
