"""Training unrolled models."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsecli
from helpers import noisy, psnr, read, write
from sparsecli.learners.unrolled.tasks import TASKS
from sparsecli.noise.simulation import SOURCES
from sparsecli.noise.simulation.camera import Camera
from sparsecli.runtime.feedback import Listener, listening

SMALL = {"method": "unrolled", "steps": 2, "batch_size": 2}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_without_pytorch_the_way_to_get_it_is_named(cli, monkeypatch):
    monkeypatch.setattr("sparsecli.learners.unrolled.find_spec", lambda name: None)
    cli.fails("learn gray.png --method unrolled -o model.npz", "[train]")


def test_training_improves_denoising(torch, cli, photo):
    spoilt, scores = noisy(photo, 25), []
    for iterations in (1, 150):
        cli(
            f"learn photo.png --task denoise-white --steps 4 --iterations {iterations} -o model.npz"
        )
        model = sparsecli.load("model.npz")
        scores.append(
            psnr(sparsecli.denoise(spoilt, 25, method="unrolled", dictionary=model), photo)
        )
    assert scores[1] > max(scores[0] + 2, 27)
    assert not Path("model.npz.checkpoint").exists()
    cli("show model.npz -o atoms.png")
    assert np.ptp(read("atoms.png")) > 200


def test_a_made_up_camera_gives_the_mean_of_its_shots(photo):
    scene, rng = np.moveaxis(photo, -1, 0) / np.float32(255), np.random.default_rng(0)
    for _ in range(3):
        camera = replace(Camera.random(rng), photon=0.002)
        shots = [camera.shoot(scene, rng) for _ in range(16)]
        first, mean = shots[0], np.mean([shot.noisy for shot in shots], axis=0)
        # The mean of sixteen has 12 dB less noise.
        assert psnr(mean, first.mean) > psnr(first.noisy, first.mean) + 8
        assert psnr(first.mean, 255 * scene) > 24


@pytest.mark.parametrize("source", SOURCES)
def test_made_up_noise_lies_around_its_truth(photo, source):
    images, rng = [np.moveaxis(photo, -1, 0) / np.float32(255)], np.random.default_rng(0)
    for shot in (SOURCES[source](images, 64, rng) for _ in range(8)):
        noise = shot.noisy - shot.mean
        assert noise.shape == (3, 64, 64) and noise.any() == (source != "clean")
        assert abs(noise.mean()) <= noise.std() / 2


@pytest.mark.parametrize("channels", [1, 3])
def test_batches_state_their_noise_and_can_be_repeated(photo, channels):
    images = [np.moveaxis(photo, -1, 0)[:channels] / np.float32(255)]
    first, again = (
        TASKS["denoise-real"](images, 0).batch(1, 9, np.random.default_rng(0)) for _ in range(2)
    )
    assert_array_equal(first.damaged, again.damaged)
    levels = np.std(first.damaged - first.clean, axis=(0, 2, 3)) / first.levels.mean(axis=(1, 2))
    assert 0.75 < np.median(levels) < 1.5


def test_training_leaves_pytorchs_threads_as_they_were(torch, gray):
    torch.set_num_threads(2)
    sparsecli.learn([gray], **SMALL, iterations=1)
    assert torch.get_num_threads() == 2


def test_training_sees_the_model_as_denoising_applies_it(torch):
    from sparsecli.learners.unrolled.parameters import parameters_of
    from sparsecli.models.unrolled import Network
    from sparsecli.models.unrolled.weights import layout_of

    from sparsecli.api.files import shipped
    from sparsecli.learners.unrolled.batches import Batch
    from sparsecli.learners.unrolled.patch_trainer import PatchTrainer

    model, rng = shipped("denoise-rgb-real"), np.random.default_rng(0)
    planes, levels = noisy(np.zeros((3, 2, 32, 32)), 2), rng.uniform(1, 2, (2, 32, 32)).astype("f")
    spectra = rng.uniform(0.5, 2, (2, 3, 6)).astype("f")
    trainer = PatchTrainer(parameters_of(model), layout_of(model))
    found = trainer.restore(Batch(planes, planes, 0, levels=levels, spectra=spectra))
    expected = Network(model, spectra[1]).denoise(planes[:, 1], levels[1])
    assert_allclose(found.numpy(force=True)[:, 1], expected, atol=0.01)


def test_training_improves_inpainting(torch, cli, gray):
    write("mask.png", np.random.default_rng(0).random(gray.shape) < 0.5)
    scores = []
    for iterations in (1, 150):
        cli(f"learn gray.png --task inpaint --steps 2 --iterations {iterations} -o model.npz")
        cli("inpaint gray.png --mask mask.png -d model.npz -o out.png")
        scores.append(psnr(read("out.png"), gray))
    assert scores[1] > scores[0] + 0.2
    cli.fails("denoise gray.png -d model.npz -o out.png", "model.npz", "--task denoise")


def test_training_improves_upscaling(torch, cli, gray):
    cli("degrade gray.png --downscale 2 -o small.png")
    scores = []
    for more in (
        "--steps 1 --atoms 8 --iterations 1",
        "--init model.npz --iterations 200 --in-place",
    ):
        cli(f"learn gray.png --task upscale --scale 2 {more} -o model.npz")
        cli("upscale small.png -d model.npz -o out.png")
        scores.append(psnr(read("out.png"), gray))
    assert scores[1] > scores[0] + 2
    cli.fails("upscale small.png -d model.npz --scale 3 -o out.png", "model.npz", "--scale 2")
    cli.fails("inpaint gray.png --hot-pixels -d model.npz -o x.png", "model.npz", "--task inpaint")
    cli.fails("learn gray.png --task inpaint --scale 2 -o x.npz", "--scale", status=2)


def test_training_sees_the_model_as_upscaling_applies_it(torch):
    from sparsecli.api.files import shipped
    from sparsecli.learners.unrolled.enlarger_trainer import EnlargerTrainer, parameters_of
    from sparsecli.models.enlarger import Enlarger

    model, planes = shipped("upscale"), noisy(np.zeros((3, 3, 30, 30)), 1)
    larges = EnlargerTrainer(parameters_of(model), (2, 3, 4)).enlarge(torch.tensor(planes))
    for scale, small, large in zip((2, 3, 4), planes, larges, strict=True):
        rim = scale * (enlarger := Enlarger(model, scale)).reach
        errors = large.numpy(force=True)[0, :, rim:-rim, rim:-rim] - enlarger(small)
        assert errors.std() < 0.03  # Training may round to 16 bits.


@pytest.mark.parametrize("task", ["denoise", "upscale"])
def test_a_resumed_run_ends_as_an_unbroken_one(torch, task, gray, tmp_path, monkeypatch):
    class Stopper(Listener):
        def progress(self, done, total, objective=None):
            rounds.append(done)
            if len(rounds) == 5:
                raise InterruptedError

    monkeypatch.setattr("sparsecli.learners.unrolled._SECONDS_BETWEEN_CHECKPOINTS", -1)
    options, rounds = SMALL | {"task": task, "iterations": 8, "checkpoint": tmp_path / "state"}, []
    with listening(Stopper()):
        with pytest.raises(InterruptedError):
            sparsecli.learn([gray], **options)
        resumed = sparsecli.learn([gray], **options)
    assert rounds == [1, 2, 3, 4, 5, 5, 6, 7, 8]
    assert_allclose(
        resumed.atoms, sparsecli.learn([gray], **SMALL, task=task, iterations=8).atoms, atol=1e-6
    )
    with pytest.raises(sparsecli.SparsecliError, match="other images or options"):
        sparsecli.learn([gray[:100]], **options)


@pytest.mark.parametrize("task", ["denoise", "inpaint"])
def test_the_kernels_agree_with_pytorch(torch, task):
    from sparsecli.learners.unrolled.step import Places, fused_step, portable_step
    from sparsecli.models.unrolled.stages import Stage
    from sparsecli.models.unrolled.weights import Weights

    torch.manual_seed(0)
    holes = (torch.rand(3, 21, 18) < 0.4).float() if task == "inpaint" else None
    corners = Stage(1, 1, task == "denoise", (1, 1)).corners((21, 18))
    places = Places(corners, 0.5 + torch.rand(3, len(corners)).numpy())
    gate = (64 if holes is None else 128, 64)
    shapes = [(4, 3, 21, 18), (3, 128, 64), gate, (64, 64), (2, 64), (3, 64, 128)]
    planes, *weights = inputs = [(0.25 * torch.randn(shape)).requires_grad_() for shape in shapes]
    pull, results = torch.randn(planes.shape), []
    for step in (fused_step, portable_step):
        out = step(planes, holes, places, Weights(*weights))
        results.append([out.detach(), *torch.autograd.grad(out, inputs, pull)])
    for ours, theirs in zip(*results, strict=True):
        assert_allclose(ours, theirs, atol=1e-3 * float(theirs.abs().max()))
