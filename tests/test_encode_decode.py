from io import BytesIO

import numpy as np
import pytest
import scipy.sparse
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import sparsecli
from helpers import psnr, read, unit_rows, write


def test_a_pipe_rebuilds_the_image(cli, gray, photo):
    for name, image in (("gray.png", gray), ("photo.png", photo)):
        rebuilt = cli(f"encode {name} -d atoms.npz --nonzeros 20 | decode -d atoms.npz")
        assert psnr(image, read(BytesIO(rebuilt))) > 35


def test_scipy_opens_the_codes(cli, atoms):
    cli("extract gray.png --count 300 | preprocess -o ready.npz")
    cli("encode ready.npz -d atoms.npz --max-error 0.3 -o codes.npz")
    residuals = np.load("ready.npz")["patches"] - scipy.sparse.load_npz("codes.npz") @ atoms
    assert np.linalg.norm(residuals, axis=1).max() < 0.301
    assert sparsecli.load("codes.npz").error == pytest.approx(np.sum(residuals**2) / 300, 1e-3)


@pytest.mark.parametrize("steps", ["--center --normalize", "--center --normalize --whiten"])
@pytest.mark.parametrize("space", ["rgb", "ycbcr", "ycrcb", "lab", "xyz"])
def test_every_colour_space_comes_back(cli, photo, space, steps):
    cut = f"extract photo.png --patch-size 3 --color-space {space}"
    cli(f"{cut} | preprocess {steps} | learn --method pca -o own.npz")
    cli("encode photo.png -d own.npz | decode -d own.npz -o back.png")
    assert np.abs(read("back.png").astype(int) - photo).max() <= 1
    cli(f"{cut} | encode -d own.npz | decode -d own.npz -o patches.npz")
    rebuilt, raw = sparsecli.load("patches.npz").patches, np.load(BytesIO(cli(cut)))["patches"]
    assert_allclose(rebuilt, raw, atol=2e-3)


def test_a_grey_image_among_colour_ones_comes_back_grey(gray, photo):
    patches = sparsecli.extract([gray, photo], 2, stride=2, count="all")
    codes = sparsecli.encode(patches, np.eye(12), nonzeros=12)
    rebuilt_gray, rebuilt_photo = sparsecli.decode(codes, np.eye(12), image=True)
    assert_array_equal(rebuilt_gray, gray)
    assert_array_equal(rebuilt_photo, photo)


def test_raw_and_preprocessed_patches_give_the_same_codes(gray, dictionary):
    raw = sparsecli.extract(gray, count=200)
    first, second = (sparsecli.encode(x, dictionary) for x in (raw, sparsecli.preprocess(raw)))
    assert_array_equal(first.matrix.toarray(), second.matrix.toarray())
    assert first.options["coding"]["lam"] == 0.15


def test_dim_data_codes_like_bright_data(gray, dictionary):
    bright, dim = (sparsecli.encode(x[..., None], dictionary) for x in (gray, gray.astype("u2")))
    assert_allclose(bright.matrix.toarray(), dim.matrix.toarray(), atol=2e-3)


def test_depth_alpha_pages_and_metadata_travel_with_the_codes(cli, photo, gray):
    rgba = np.dstack([photo, photo[..., 0]])
    write("clear.png", rgba, dpi=(300, 300))
    cli("encode clear.png -d atoms.npz --out-dir codes")
    tifffile.imwrite("stack.tif", np.stack([gray, gray[::-1]]) * np.uint16(200), imagej=True)
    cli("encode stack.tif -d atoms.npz --nonzeros 30 --out-dir codes")
    cli("decode codes -d atoms.npz --out-dir back")
    assert_array_equal(read("back/clear.png")[..., 3], rgba[..., 3])
    assert Image.open("back/clear.png").info["dpi"] == pytest.approx((300, 300), abs=0.1)
    assert psnr(tifffile.imread("back/stack.tif") / 200, np.stack([gray, gray[::-1]])) > 40


def test_overshoot_is_clipped_and_never_wraps(dictionary):
    image = (np.indices((32, 32, 1))[1] // 5 % 2 * 255).astype(np.uint8)
    rebuilt = sparsecli.decode(sparsecli.encode(image, dictionary, nonzeros=6), dictionary)
    assert_array_equal(rebuilt > 127, image[..., 0] > 127)


def test_bare_atoms_state_their_layout(cli, photo):
    basis = np.linalg.qr(unit_rows(18, 18))[0] * 3
    np.save("colour.npy", basis.reshape(18, 2, 3, 3))
    cli("encode photo.png -d colour.npy --nonzeros 18 | decode -d colour.npy -o back.png")
    assert psnr(read("back.png") + 1e-3, photo) > 55
    np.save("rows.npy", basis)
    cli.fails("encode gray.png -d rows.npy -o out.npz", "rows.npy", "not square")
    cli.fails("encode gray.png -d colour.npy -o out.npz", "colour.npy", "gray.png", "colour")


def test_bare_arrays_give_bare_arrays(patches, atoms):
    codes = sparsecli.encode(patches[:50], atoms, nonzeros=5)
    assert isinstance(codes, scipy.sparse.csr_array)
    assert_allclose(sparsecli.decode(codes, atoms), codes.toarray() @ atoms, atol=1e-5)


@pytest.mark.parametrize("form", ["csc", "coo", "lil", "dok", "bsr"])
def test_codes_in_any_sparse_format_mean_the_same(form, patches, atoms, tmp_path):
    matrix = sparsecli.encode(patches[:128], atoms, nonzeros=3)  # Square, to hide a transpose.
    codes = sparsecli.Codes(matrix.asformat(form))
    assert_allclose(sparsecli.decode(codes, atoms).patches, matrix @ atoms, atol=1e-5)
    sparsecli.save(tmp_path / "codes.npz", codes)
    assert_array_equal(sparsecli.load(tmp_path / "codes.npz").matrix.toarray(), matrix.toarray())


@pytest.mark.parametrize(
    ("indices", "starts"), [([9], [0, 1, 1]), ([-1], [0, 1, 1]), ([0], [0, 7, 1])]
)
def test_codes_that_point_outside_their_arrays_are_refused(indices, starts):
    with pytest.raises(sparsecli.SparsecliError, match="codes"):
        sparsecli.decode(scipy.sparse.csr_array(([1.0], indices, starts), (2, 3)), np.eye(3))


def test_float64_goes_through_every_stage(cli):
    np.save("rows.npy", rows := np.random.default_rng(0).normal(3, size=(300, 9)))
    cli("preprocess rows.npy --center --normalize --whiten --dtype float64 -o ready.npz")
    cli("learn ready.npz --atoms 12 --lambda auto --iterations 3 --dtype float64 -o own.npz")
    cli("encode ready.npz -d own.npz --nonzeros 8 --dtype float64 -o codes.npz")
    cli("decode codes.npz -d own.npz --dtype float64 -o back.npy")
    assert_allclose(np.load("back.npy"), rows, atol=1e-11, rtol=0)
    assert_allclose(np.linalg.norm(np.load("own.npz")["atoms"], axis=1), 1, atol=1e-14, rtol=0)
    cli("decode codes.npz -d own.npz -o back.npy")
    assert np.load("back.npy").dtype == np.float32
    assert_allclose(np.load("back.npy"), rows, atol=1e-4)


def test_what_does_not_go_together_is_refused(cli, atoms):
    np.savez("other.npz", atoms=atoms[::-1])
    cli("encode gray.png -d atoms.npz -o codes.npz")
    cli.fails("decode codes.npz -d other.npz -o out.png", "other.npz", "another dictionary")
    cli.fails("decode gray.png -d atoms.npz -o out.png", "gray.png", "not an image")
    cli.fails("encode gray.png -d codes.npz -o out.npz", "codes.npz", "dictionary is wanted")
    cli("extract gray.png --patch-size 5 -o small.npz")
    cli.fails("encode small.npz -d atoms.npz -o out.npz", "atoms.npz", "5x5", "8x8")
    cli("extract gray.png --count 9 | encode -d atoms.npz -o few.npz")
    cli.fails("decode few.npz -d atoms.npz -o out.png", "few.npz", "do not cover")
    whiten = "preprocess --center --whiten"
    cli(f"extract gray.png | {whiten} | learn --method pca -o white.npz")
    cli(f"extract gray.png --count 900 | {whiten} -o own-fit.npz")
    cli.fails("encode own-fit.npz -d white.npz -o out.npz", "--like")
