"""What each page's examples must give. A check gets their variables, and what they `printed`."""

import csv
import json
from pathlib import Path

import numpy as np
import tifffile
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import binary_dilation, gaussian_filter

import sparsecli
from helpers import SAMPLES, json_lines, noisy, psnr, read, write
from sparsecli.cli.console import Console

CAT, CAMERAMAN, COINS = (
    read(SAMPLES / name) for name in ("photos/cat.png", "photos/cameraman.png", "unseen/coins.png")
)
SCRATCHED, SCRATCHES = read(SAMPLES / "scratched.png"), read(SAMPLES / "scratches.png") > 0
PSF_WIDTHS = (2, 1, 1)


def cells():
    """Photons from balls in a volume, before and after the optics."""
    z, y, x = np.ogrid[:20, :48, :48]
    centres = np.random.default_rng(0).uniform((6, 8, 8), (14, 40, 40), (7, 3))
    balls = [(z - a) ** 2 + (y - b) ** 2 + (x - c) ** 2 < 20 for a, b, c in centres]
    scene = 10 + 200.0 * np.any(balls, axis=0)
    return scene, gaussian_filter(scene, PSF_WIDTHS)


def write_stacks():
    """The files that the reader is taken to have."""
    rng, bead = np.random.default_rng(0), np.zeros((13, 7, 7), np.float32)
    bead[6, 3, 3] = 1
    tifffile.imwrite("bead.tif", gaussian_filter(bead, PSF_WIDTHS, mode="constant"))
    counts = rng.normal(100 + 2.2 * rng.poisson(cells()[1]), 3.5).round().astype(np.uint16)
    tifffile.imwrite("cells.tif", counts, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite("four-stains.tif", counts[8:12], photometric="minisblack")
    np.save("movie.npy", noisy(np.broadcast_to(COINS[:48, :48], (4, 2, 48, 48)), 20))


def bicubic(image, shape):
    return np.asarray(Image.fromarray(image).resize(shape[1::-1]))


def is_enlarged(name, small, shape):
    large = read(name)
    return large.shape[:2] == shape and psnr(bicubic(large, small.shape), small) > 30


def is_repaired(name, margin):
    fixed, near = read(name), binary_dilation(SCRATCHES, np.ones((3, 3)), margin)
    step = np.abs(fixed[SCRATCHES].mean() - SCRATCHED[near & ~SCRATCHES].mean())
    return step < 8 and np.array_equal(fixed[~near], SCRATCHED[~near])


def is_a_mosaic(name):
    return min(read(name).shape[:2]) > 100 and read(name).std() > 20


def roughness(image):
    return np.diff(np.float32(image), axis=0).std()


def is_sharper(result, source):
    """Its edges are steeper, and its blank paper is no rougher."""
    after, before = read(result), read(SAMPLES / "real" / source)
    edges = [roughness(gaussian_filter(x * 1.0, 1.5)) for x in (after, before)]
    blank = np.s_[230:270, 20:120] if source == "shaken.jpg" else np.s_[330:370, 20:120]
    return edges[0] > 1.5 * edges[1] and roughness(after[blank]) < roughness(before[blank])


def check_readme(page):
    shot, table = read(SAMPLES / "real/noisy.jpg"), np.s_[440:475, 440:540]
    assert roughness(read("clean.png")[table]) < roughness(shot[table]) / 2
    assert psnr(read("clean.png"), shot) > 30 and is_sharper("sharp.png", "shaken.jpg")
    assert is_repaired("fixed.png", 3) and is_a_mosaic("atoms.png")
    assert is_enlarged("large/noisy.png", read("clean.png"), (958, 1280))
    assert sparsecli.load("atoms.npz").atoms.shape == (256, 192)


def check_batches(page):
    report = json_lines(Path("report.jsonl").read_text())
    assert [each["status"] for each in report] == ["ok"] * 4
    assert all(psnr(read(each["output"]) + 0.01, read(each["input"])) > 40 for each in report)


def check_coding(page):
    assert sparsecli.load("atoms.npz").atoms.shape == (128, 108)
    assert psnr(read("approx.png"), CAT) > 30
    assert np.mean((page.rebuilt - page.stack) ** 2) < page.stack.var()


def check_convolutional(page):
    assert psnr(read("approx.png"), CAT) > 37
    assert_allclose(page.rebuilt, sparsecli.decode(page.codes, page.filters), atol=1e-5)


def check_deblurring(page):
    assert is_sharper("sharp.png", "shaken.jpg") and is_sharper("focused.png", "defocused.jpg")
    assert psnr(read("fitted.png"), COINS) > psnr(read("streaked.png"), COINS) + 5
    truth, blurred = 100 + 2.2 * cells()[0], tifffile.imread("cells.tif")
    for name, gain in {"sharp.tif": 2, "lucy.tif": 1.5, "confocal.tif": 1.5}.items():
        assert psnr(tifffile.imread(name), truth) > psnr(blurred, truth) + gain


def check_denoising(page):
    assert psnr(read("noisy.png"), CAT) < 23 and psnr(read("strengths.png"), 128) < 30
    assert abs(read("taken.png").std() - 19) < 1.5
    assert abs(json.loads(Path("report.jsonl").read_text())["sigma"] - 20) < 1
    assert [sparsecli.load(name).channels for name in ("model.npz", "own.npz")] == [1, 3]
    assert read("clean.png").shape == CAT.shape and is_a_mosaic("model.png")


def check_development(page):
    frame = CAMERAMAN[40:168, 70:214].copy()
    truth, frame[1::2] = frame.copy(), np.roll(frame[1::2], 5, axis=1)
    whole = page.deinterlace(frame)
    assert_array_equal(whole[::2], frame[::2])
    assert psnr(whole, truth) > psnr(frame[::2].repeat(2, axis=0), truth) + 3
    write("frames/a.png", frame)
    result = CliRunner().invoke(page.command, "frames --out-dir whole", obj=Console())
    assert result.exit_code == 0
    assert_array_equal(read("whole/a.png"), whole)


def check_files(page):
    assert tifffile.imread("noisy.tif").dtype == np.float32
    assert read("clean.png").dtype == np.uint16 and psnr(read("clean.png") / 257, COINS) > 32


def check_gallery(page):
    names = "pca ica nmf sparse colour white tree grid patchwise filters".split()
    assert all(is_a_mosaic(f"{name}.png") for name in names)
    first = [np.flatnonzero(each).tolist() for each in page.weights]
    assert first[0] == [] and [0, 1, 2] in first and all(np.diff(page.lams) < 0)


def check_guide(page):
    assert all(
        abs(read(f"{x}.png").mean() - 128) < 15 for x in ("centred", "normalised", "whitened")
    )
    assert np.diff(sparsecli.load("codes.npz").matrix.indptr).max() == 3
    assert psnr(read("approx.png"), CAMERAMAN) > 26 and is_a_mosaic("atoms.png")
    assert read("both.png").shape[1] >= 2 * CAMERAMAN.shape[1]
    assert psnr(read("filtered.png"), CAMERAMAN) > 33
    errors = read("flaws.png")
    scratch, spot, mortar = errors[36:44, 20:27].max(), errors[89, 87], errors[60:120, 28:33].max()
    assert scratch > 1.2 * mortar and spot > np.percentile(errors, 90)


def check_inpainting(page):
    assert is_repaired("fixed.png", 8)


def check_microscopy(page):
    assert "Z=20" in page.printed
    sigma = np.sqrt(2.2**2 * cells()[1].mean() + 3.5**2)
    assert 0.9 < tifffile.imread("removed.tif").std() / sigma < 1.05
    stains = 100 + 2.2 * cells()[1][8:12]
    gain = psnr(tifffile.imread("clean.tif"), stains) - psnr(
        tifffile.imread("four-stains.tif"), stains
    )
    assert gain > 5 and psnr(np.load("clean.npy"), COINS[:48, :48]) > 32


def check_migrating(page):
    error = page.codes @ page.model.components_ - page.signals
    assert np.mean(page.codes != 0) < 0.25 and error.var() < 0.7 * page.signals.var()


def check_penalties(page):
    assert len(sparsecli.load("tree.npz").atoms) == 13
    used = sparsecli.load("codes.npz").matrix.toarray() != 0
    assert used.any() and used[used.any(axis=1), 0].all()  # An atom needs its ancestors.
    assert_allclose(page.weights[-1], np.eye(40)[[3, 17]].sum(axis=0), atol=1e-3)


def check_python(page):
    assert page.psnr > 28 and abs(page.found.sigma - 25) < 2
    assert (
        psnr(page.sharp, page.image) > psnr(sparsecli.degrade(page.image, disk=2), page.image) + 3
    )
    assert page.large.shape == tuple(2 * side for side in page.image.shape)
    assert np.diff(page.codes.matrix.indptr).max() == 5 and psnr(page.approx, page.image) > 27
    assert page.label == "grass"
    assert_array_equal(page.marked == -9999, page.image < 20)
    assert_array_equal(page.masked.filled(-9999), page.marked)


def check_recognition(page):
    with Path("labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 6 and all(Path(row["path"]).parent.name == row["label"] for row in rows)


def check_upscaling(page):
    assert is_enlarged("wide.png", COINS, (round(500 * COINS.shape[0] / COINS.shape[1]), 500))
    assert read("large.png").shape == tuple(round(2.5 * side) for side in COINS.shape)
