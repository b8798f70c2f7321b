"""degrade, compare, show and info."""

import json
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import sparsecli
from helpers import SAMPLES, as_bytes, json_lines, noisy, read, write


def test_degrade_follows_its_seeds(cli, gray, photo):
    cli("degrade gray.png photo.png --noise 25 --depth float --format npy --out-dir noisy")
    assert_allclose(np.load("noisy/gray.npy"), noisy(gray, 25, seed=0), atol=1e-4)
    assert_allclose(np.load("noisy/photo.npy"), noisy(photo, 25, seed=1), atol=1e-4)
    assert_array_equal(read(BytesIO(cli("degrade gray.png --noise 90"))), as_bytes(noisy(gray, 90)))
    cli("degrade photo.png --missing 0.4 --seed 3 --save-mask mask.png -o holes.png")
    holes = np.random.default_rng(3).random(photo.shape[:2]) < 0.4
    assert_array_equal(read("mask.png"), holes * 255)
    assert_array_equal(read("holes.png"), photo * ~holes[..., None])
    assert_array_equal(sparsecli.degrade(photo, missing=0.4, seed=3), read("holes.png"))


def test_downscale_is_bicubic(cli, gray):
    expected = Image.fromarray(gray[:126].astype("f")).resize((48, 42), Image.Resampling.BICUBIC)
    assert_array_equal(read(BytesIO(cli("degrade gray.png --downscale 3"))), as_bytes(expected))


@pytest.mark.parametrize(
    "options", ["", "--missing 2", "--noise -1", "--noise 1 --save-mask m.png"]
)
def test_degrade_needs_something_to_do(cli, options):
    cli.fails(f"degrade gray.png {options} -o out.png", status=2)


def test_scores_are_scikit_images():
    clean = read(SAMPLES / "photos/cat.png")
    spoilt = as_bytes(noisy(clean, 12))
    expected = (
        peak_signal_noise_ratio(clean, spoilt),
        structural_similarity(clean, spoilt, channel_axis=2),
    )
    assert sparsecli.compare(clean, spoilt) == pytest.approx(expected)
    assert sparsecli.compare(clean, spoilt * np.uint16(257)) == pytest.approx(expected)
    assert sparsecli.compare(clean / 255, spoilt / 255, data_range=1) == pytest.approx(expected)
    assert sparsecli.compare(clean[:1, :2], clean[:1, :2]) == (np.inf, 1)


def test_compare_matches_folders_by_stem(cli, gray, photo):
    for name, image, offset in (("a", gray, 1), ("b", photo, 10)):
        write(f"old/{name}.png", image // 2)
        write(f"new/{name}.tif", image // 2 + offset)
    facts = json.loads(cli("compare old new --json"))
    assert [each["psnr"] for each in facts["images"]] == pytest.approx([48.13, 28.13], abs=0.01)
    assert facts["psnr"] == pytest.approx(38.13, abs=0.01)
    assert json.loads(cli("compare gray.png gray.png --json")) == {"psnr": np.inf, "ssim": 1}
    assert b"48.13 dB" in cli("compare old/a.png new/a.tif -o both.png")
    assert_array_equal(read("both.png")[:, -144:], read("new/a.tif"))
    cli.fails("compare gray.png photo.png", "gray.png", "photo.png", "144×128", "120×96")
    np.save("float.npy", gray * 1.0)
    cli.fails("compare float.npy float.npy", "--data-range")


def test_show_draws_each_atom_around_mid_grey():
    atoms = np.zeros((4, 2, 2, 3))
    atoms[:, 0, 1, 0], atoms[3, 1, 0, 2] = 0.1, -0.1
    picture = sparsecli.show(atoms, zoom=2)
    assert picture.shape == (11, 11, 3)
    assert picture[6:10:2, 6:10:2].tolist() == [
        [[128] * 3, [255, 128, 128]],
        [[128, 128, 0], [128] * 3],
    ]


def test_show_sorts_by_use_and_keeps_the_colours_of_raw_patches(cli, dictionary, photo):
    first = read(BytesIO(cli("show atoms.npz --sort --zoom 1")))[1:9, 1:9].ravel()
    assert np.corrcoef(first, dictionary.atoms[dictionary.usage.argmax()])[0, 1] > 0.999
    picture = cli("extract photo.png --color-space lab | show --zoom 1 --count 4")
    assert_allclose(read(BytesIO(picture))[1:9, 1:9], photo[:8, :8], atol=1)


def test_info_tells_the_truth(cli, dictionary, atoms):
    cli("encode gray.png -d atoms.npz --nonzeros 3 -o codes.npz")
    learned, codes, image = json_lines(cli("info atoms.npz codes.npz photo.png --json").decode())
    assert learned["coherence"] == pytest.approx(np.abs(np.triu(atoms @ atoms.T, 1)).max(), 1e-5)
    assert learned["objective"] == dictionary.objective.tolist() and learned["n_atoms"] == 128
    assert codes["max_nonzeros"] == 3 and 0 < codes["mean_squared_error"] < 0.5
    assert (image["width"], image["height"], image["channels"]) == (120, 96, 3)
    assert f"coherence          {learned['coherence']:.4g}" in cli("info atoms.npz").decode()
