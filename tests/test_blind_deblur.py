"""Blurs that are unknown, or named wrongly."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.signal import correlate

import sparsecli
from helpers import SAMPLES, as_bytes, json_lines, noisy, psnr, read, write
from sparsecli.imaging.operators import Blur
from sparsecli.imaging.psf import Psf, psf_from, spread
from sparsecli.restoration.deblurring.cepstrum import streak_and_disk
from sparsecli.restoration.deblurring.finding import Finding, Search
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.ripples import without_ripples
from sparsecli.restoration.deblurring.spectrum import Spectrum
from sparsecli.restoration.deblurring.turning import Turn, bent

# A hook with its centre of mass in the middle, where an estimate has it.
HOOK = np.zeros((11, 11))
HOOK[1:8, 4], HOOK[7, 4:10] = 3, 2
HOOK /= HOOK.sum()


@pytest.fixture(scope="module")
def scene():
    return read(SAMPLES / "unseen/coins.png")[60:260, 100:300]


def shot(scene, **blur):
    return as_bytes(noisy(sparsecli.degrade(scene * 1.0, **blur), 1.5))


def best_psnr(found, truth):
    """Of 16-bit pictures that are shifted by some pixels."""
    shifts, inner = np.array(list(np.ndindex(13, 13))) - 6, np.s_[20:-20, 20:-20]
    return max(psnr(np.roll(found, x, (0, 1))[inner], truth[inner], 65535) for x in shifts)


def likeness(first, second):
    return correlate(first, second).max() / np.linalg.norm(first) / np.linalg.norm(second)


def test_a_shake_is_found_undone_and_saved(cli):
    scene = read(SAMPLES / "photos/cameraman.png")[20:220, 40:240]
    write("in.png", image := shot(scene, kernel=HOOK))
    cli("deblur in.png -o out.png --save-kernel blur.tif")
    kernel = tifffile.imread("blur.tif")
    assert likeness(kernel, HOOK) > 0.85 and kernel.sum() == pytest.approx(1)
    assert psnr(read("out.png"), scene) > psnr(image, scene) + 3


def test_a_defocus_is_found(scene):
    assert likeness(sparsecli.estimate_psf(shot(scene, disk=4)), psf_from(disk=4).kernel) > 0.9


def test_a_real_page_shows_its_streak_or_its_disk():
    """Their source gives a streak of 31 pixels at 86° from the left, and a disk of 19."""
    shaken, defocused = (read(SAMPLES / f"real/{x}.jpg") for x in ("shaken", "defocused"))
    (across, along), directions = spread(sparsecli.estimate_psf(shaken))
    assert along == pytest.approx(31 / 12**0.5, rel=0.2) and across < 2
    assert abs(directions[0, 1]) > 0.98
    assert likeness(sparsecli.estimate_psf(defocused), psf_from(disk=9.5).kernel) > 0.95


def camera_shot(scene, **blur):
    """With noise that the camera has smoothed."""
    grain = gaussian_filter(noisy(np.zeros(scene.shape), 7), 0.7)
    return as_bytes(sparsecli.degrade(scene * 1.0, **blur) + grain)


@given(st.floats(10, 40), st.floats(0, 180), st.floats(4, 9))
def test_the_cepstrum_tells_any_streak_or_disk(length, angle, radius):
    scene = read(SAMPLES / "unseen/coins.png")
    streak, _ = streak_and_disk(Grey.of(camera_shot(scene, motion=(length, angle))[None]), 51)
    _, disk = streak_and_disk(Grey.of(camera_shot(scene, disk=radius)[None]), 51)
    ends = [x * np.exp(1j * np.radians(y)) for x, y in (streak.numbers, (length, angle))]
    assert min(abs(ends[0] - ends[1]), abs(ends[0] + ends[1])) < 0.15 * length
    assert disk.numbers[0] == pytest.approx(radius, rel=0.15)


@pytest.mark.parametrize("blur", [{"motion": (25, 40)}, {"disk": 6}])
def test_smoothed_noise_neither_hides_a_blur_nor_grows(blur):
    scene = read(SAMPLES / "unseen/coins.png")
    image = camera_shot(scene, **blur)
    assert psnr(sparsecli.deblur(image), scene) > psnr(image, scene) + 2


def test_a_spectrum_tells_the_noise_in_a_blurs_dips():
    scene, psf = read(SAMPLES / "unseen/coins.png"), psf_from(disk=6)
    grey = Grey.of(camera_shot(scene, disk=6)[None])
    variance = Spectrum.of_first_dips(grey, psf).noise(psf.kernel)
    assert variance**0.5 * grey.span == pytest.approx(7, rel=0.25)


def test_a_real_shake_is_undone(public_data):
    image, truth = (read(public_data / f"shakes/6_{x}.png") for x in ("real", "sharp"))
    assert best_psnr(sparsecli.deblur(image), truth) > 30


def test_a_sharp_subject_before_a_soft_background_stays(scene):
    image = shot(scene, disk=7)
    image[70:130, 70:130] = np.kron([[0, 255], [255, 0]], np.ones((30, 30)))
    with pytest.warns(sparsecli.SparsecliWarning, match="stays as it is"):
        assert_array_equal(sparsecli.deblur(image), image)


def test_a_shake_is_found_at_night(public_data):
    kernel = sparsecli.estimate_psf(read(public_data / "shakes/photo-shop.png"))
    (_, along), directions = spread(kernel)
    assert 3 < along < 6 and abs(directions[0, 1]) > 0.9  # As the lamps' streaks show.


def test_ripples_go_and_edges_stay():
    edge, ripples = np.zeros((2, 1, 40, 200), np.float32)
    edge[..., 150:], ripples[..., :100] = 60, np.sin(np.arange(100) * 2 * np.pi / 9)
    calm = without_ripples(edge + ripples, Blur(np.full((1, 9), 1 / 9, "f"), (40, 200)))
    assert abs(calm[..., 25:75]).max() < 0.1
    assert_allclose(calm[..., 120:], edge[..., 120:], atol=0.01)


def test_a_real_kernels_own_error_is_allowed_for(public_data):
    image, truth = (read(public_data / f"shakes/3_{x}.png") for x in ("real", "sharp"))
    kernel = np.flip(tifffile.imread(public_data / "blur-kernels/3.tif"))
    usual, exact = (sparsecli.deblur(image, kernel, exact=x) for x in (False, True))
    assert best_psnr(usual, truth) > best_psnr(exact, truth) + 1


def test_what_shows_no_blur_is_copied(cli, scene):
    images = {"no blur": scene, "too flat": np.full((80, 80), 9, "u1"), "too small": scene[:30]}
    for cause, image in images.items():
        write("in.png", image)
        cli("deblur in.png -o out.png", warns=cause)
        assert_array_equal(read("out.png"), image)


@pytest.mark.parametrize(
    ("name", "true", "guess"),
    [("disk", 4, "3"), ("disk", 4, "5"), ("motion", (15, 30), "19,36"), ("gaussian", 2, "2.5")],
)
def test_a_named_blur_is_a_first_guess(cli, scene, name, true, guess):
    write("in.png", image := shot(scene, **{name: true}))
    cli(f"deblur in.png --{name} {guess} -o out.png --report report.jsonl")
    [line] = json_lines(Path("report.jsonl").read_text())
    assert_allclose(line[name], true, rtol=0.15 if name == "gaussian" else 0.04)
    best = sparsecli.deblur(image, exact=True, **{name: true})
    assert psnr(read("out.png"), scene) > psnr(best, scene) - 0.5


def test_an_exact_blur_is_not_fitted(cli, scene):
    write("in.png", shot(scene[:96, :96], disk=4))
    cli("deblur in.png --disk 3.5 --exact -o out.png --save-kernel blur.tif")
    assert_allclose(tifffile.imread("blur.tif"), psf_from(disk=3.5).kernel, rtol=1e-5)


def test_bending_maps_the_spread():
    stretch = np.array([[0.3, 0], [0, 0.3]])
    assert_allclose(spread(bent(HOOK, stretch))[0], 1.3 * spread(HOOK)[0], rtol=0.05)
    assert likeness(bent(HOOK, 0 * stretch), HOOK) == pytest.approx(1)


def test_the_blur_follows_a_turning_camera(monkeypatch):
    scene = np.tile(read(SAMPLES / "photos/cameraman.png")[:250, :250], (1, 3))
    kernels = [bent(HOOK, np.outer([-x, 0], [0.35, 0.3])) for x in (-2 / 3, 0, 2 / 3)]
    image = np.hstack([shot(scene[:, :250], kernel=x) for x in kernels])
    assert Turn.of(Grey.of(shot(scene, kernel=HOOK)[None]), HOOK) is None
    field = Turn.of(Grey.of(image[None]), HOOK).field(Psf.of(HOOK), image.shape)
    monkeypatch.setattr(Search, "find", lambda *_: Finding(field, misfit=0.005))
    varying = sparsecli.deblur(image)
    field = type(field)(field.overall)
    assert psnr(varying, scene) > psnr(sparsecli.deblur(image), scene) + 0.7


def test_a_preview_shows_a_region_at_several_strengths(cli, scene):
    write("in.png", shot(scene, disk=3))
    cli("deblur in.png --disk 3 --preview sheet.png --region 20,30,64,48")
    assert read("sheet.png").size > 4 * 64 * 48


def test_options_that_do_not_go_together_are_named(cli):
    for wrong in (
        "--exact",
        "--kernel-size 1",
        "--kernel-size 21 --disk 2",
        "--iterations 5 --method splitting --disk 2",
        "--sigma 2 --method richardson-lucy --disk 2",
    ):
        cli.fails(f"deblur gray.png {wrong} -o x.png", wrong.split()[0], status=2)
