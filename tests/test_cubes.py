"""Patches with a depth, from stacks."""

from io import BytesIO

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsecli
from helpers import psnr, read
from sparsecli import SparsecliError

SIDES = {"T": 3, "Z": 4, "C": 2, "Y": 5, "X": 6, "S": 3}


@pytest.fixture
def stack(gray):
    return np.stack([gray[at : at + 40, 30:78] for at in range(7)]) * np.uint16(200)


def test_rows_are_the_voxels_at_their_positions():
    stack = np.random.default_rng(0).random((6, 7, 8, 3))
    found = sparsecli.extract(stack, "2x3x4", stride=3, axes="ZYXS")
    for row, (_, plane, top, left) in zip(found.patches, found.positions, strict=True):
        cube = stack[plane : plane + 2, top : top + 3, left : left + 4]
        assert_allclose(row, cube.transpose(3, 0, 1, 2).ravel(), rtol=1e-6)
    assert set(found.positions[:, 1]) == {0, 3, 4}


@given(st.sampled_from(["ZYX", "TYX", "TZCYX", "ZYXS"]).flatmap(st.permutations), st.booleans())
def test_a_stack_comes_back_with_any_axes(letters, cubes):
    axes, size = "".join(letters), (2, 2, 3) if cubes else (2, 3)
    stack = np.random.default_rng(0).integers(256, size=[SIDES[x] for x in axes], dtype=np.uint8)
    noise = np.random.default_rng(1).random(stack.shape)
    basis = sparsecli.learn(noise, method="pca", patch_size=size, axes=axes)
    assert_array_equal(sparsecli.decode(sparsecli.encode(stack, basis, axes=axes), basis), stack)


def test_depth_runs_along_z_and_never_along_channels_or_time(cli):
    stack = np.broadcast_to(np.arange(24, dtype="f").reshape(3, 4, 2, 1, 1), (3, 4, 2, 5, 6))
    tifffile.imwrite("imagej.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    tifffile.imwrite(
        "ome.tif",
        stack.swapaxes(1, 2),
        ome=True,
        metadata={"axes": "TCZYX"},
        photometric="minisblack",
    )
    found = [
        np.load(BytesIO(cli(f"extract {x}.tif --patch-size 2x1x1")))["patches"]
        for x in ("imagej", "ome")
    ]
    for rows in (*found, sparsecli.extract(stack, (2, 1, 1), axes="TZCYX").patches):
        assert len(rows) == 3 * 3 * 2 * 30 and (np.diff(rows) == 2).all()
    cli("learn imagej.tif --patch-size 2x1x1 --method pca -o own.npz")
    cli("encode imagej.tif -d own.npz | decode -d own.npz -o back.tif")
    assert_allclose(tifffile.imread("back.tif"), stack, atol=1e-4)


def test_cubes_go_through_every_command(cli, stack):
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZYX", "spacing": 2.5})
    learn = "--atoms 48 --iterations 10 --init dct"
    piped = cli(f"extract stack.tif --patch-size 3x4x5 | preprocess | learn {learn}")
    cli(f"learn stack.tif --patch-size 3x4x5 {learn} -o cubes.npz")
    assert piped == cli(f"learn stack.tif --patch-size 3x4x5 {learn}")
    cli("encode stack.tif -d cubes.npz --nonzeros 15 | decode -d cubes.npz -o back.tif")
    with tifffile.TiffFile("back.tif") as file:
        assert (
            file.imagej_metadata["spacing"] == 2.5 and psnr(file.asarray() / 200, stack / 200) > 33
        )
    cut = "extract stack.tif --patch-size 3x4x5 --stride 2"
    cli(f"{cut} | encode -d cubes.npz --nonzeros 15 | decode -d cubes.npz -o back.tif")
    assert psnr(tifffile.imread("back.tif") / 200, stack / 200) > 33
    strip = read(BytesIO(cli("show cubes.npz --count 1 --zoom 1")))[1:5, 1:].reshape(4, 3, 6)
    first = sparsecli.load("cubes.npz").atoms[0]
    assert np.corrcoef(strip[..., :5].swapaxes(0, 1).ravel(), first)[0, 1] > 0.999
    cli.fails("encode gray.png -d cubes.npz -o out.npz", "gray.png", "1 plane", "3 deep")
    cli.fails("denoise gray.png -d cubes.npz -o out.png", "cubes")


def test_what_is_no_stack_is_refused(cli, stack):
    with tifffile.TiffWriter("mixed.tif") as file:
        file.write(stack[0]), file.write(stack[1, :20])
    cli.fails("extract mixed.tif --patch-size 2x4x4 -o out.npz", "mixed.tif", "differ in size")
    for axes, cause in (("TZYX", r"TZYX.*\(7, 40, 48\)"), ("YYX", "once each")):
        with pytest.raises(SparsecliError, match=cause):
            sparsecli.extract(stack, (2, 4, 4), axes=axes)
    with pytest.raises(SparsecliError, match="`axes`"):
        sparsecli.extract(stack[0], (2, 4, 4))
