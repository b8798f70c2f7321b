"""Training unrolled models."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsecli
from helpers import ROOT, as_bytes, noisy, psnr, read, write
from sparsecli.learners.tiles import TrainingSet
from sparsecli.learners.unrolled.tasks import TASKS
from sparsecli.noise.simulation import SIMULATORS
from sparsecli.noise.simulation.camera import Camera
from sparsecli.restoration.shipped import shipped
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
    assert scores[1] > scores[0] + 5
    assert not Path("model.npz.checkpoint").exists()
    cli("show model.npz -o atoms.png")
    assert np.ptp(read("atoms.png")) > 200


def test_a_made_up_camera_gives_the_mean_of_its_shots(photo):
    scene, rng = np.moveaxis(photo, -1, 0) / np.float32(255), np.random.default_rng(0)
    for _ in range(3):
        camera = replace(Camera.random(rng), photon=0.002)
        shots = [camera.shoot(scene, rng) for _ in range(16)]
        first, mean = shots[0], np.mean([shot.noisy for shot in shots], axis=0)
        # The mean of sixteen has 12 dB less noise, but the truth is only a model of that mean.
        assert psnr(mean, first.clean) > psnr(first.noisy, first.clean) + 7
        assert psnr(first.clean, 255 * scene) > 24


@pytest.mark.parametrize("source", SIMULATORS)
def test_made_up_noise_lies_around_its_truth(photo, source):
    images, rng = [np.moveaxis(photo, -1, 0) / np.float32(255)], np.random.default_rng(0)
    for shot in (SIMULATORS[source](images, 64, rng) for _ in range(8)):
        noise = shot.noisy - shot.clean
        assert noise.shape == (3, 64, 64) and noise.any() == (source != "clean")
        unclipped = (shot.clean > 2 * noise.std()) & (shot.clean < 255 - 2 * noise.std())
        assert abs((noise * unclipped).mean()) <= noise.std() / 2


@pytest.mark.parametrize("channels", [1, 3])
def test_batches_state_their_noise_and_can_be_repeated(photo, channels):
    images = [np.moveaxis(photo, -1, 0)[:channels] / np.float32(255)]
    first, again = (
        TASKS["denoise-real"](TrainingSet(images, [], 0), 0).batch(1, 9, np.random.default_rng(0))
        for _ in range(2)
    )
    assert_array_equal(first.features, again.features)
    assert (
        0.75 < np.median(first.noise.std(axis=(1, 2, 3)) / first.levels.mean(axis=(1, 2, 3))) < 1.3
    )


def test_real_pairs_teach_what_no_simulation_has(torch, cli, gray, coins):
    """Here, a sensor whose every other column is too bright."""

    def shot(scene, seed):
        return as_bytes(noisy(scene * 0.8 + np.arange(scene.shape[1]) % 2 * 30, 10, seed))

    for seed in range(2):
        write(f"noisy/{seed}.png", shot(gray, seed))
        write(f"clean/{seed}.tif", as_bytes(gray * 0.8 + 15))
    scores = []
    for line in ("noisy --truth clean", "clean --method unrolled"):
        cli(f"learn {line} --task denoise-real --steps 2 --iterations 150 -o model.npz")
        found = sparsecli.denoise(shot(coins, 5), 18, dictionary=sparsecli.load("model.npz"))
        scores.append(psnr(found, coins * 0.8 + 15))
    assert scores[0] > scores[1] + 1


def test_a_wrong_twin_is_named_before_training(torch, cli, gray):
    for name in ("noisy/a.png", "noisy/b.png", "clean/a.png"):
        write(name, gray)
    cli.fails("learn noisy --truth clean -o model.npz", "b.png", "twin")
    write("clean/b.png", gray[:100])
    cli.fails("learn noisy --truth clean -o model.npz", "clean/b.png", "144×100")
    write("clean/b.png", gray)
    for more in ("--method ksvd", "--task inpaint", "--task denoise-white"):
        cli.fails(f"learn noisy --truth clean {more} -o model.npz", "--truth", status=2)
    with pytest.raises(sparsecli.SparsecliError, match="one clean image for each"):
        sparsecli.learn([gray, gray], truth=[gray])


def test_training_goes_on_from_a_shipped_denoiser_but_not_a_patchwise_one(torch, cli, coins):
    cli(f"learn gray.png --init {ROOT}/sparsecli/data/denoise-gray.npz --iterations 2 -o model.npz")
    own, usual = (
        sparsecli.denoise(noisy(coins, 20), 20, dictionary=x)
        for x in (sparsecli.load("model.npz"), None)
    )
    assert 40 < psnr(own, usual) < 100
    old = ROOT / "tests/released/v1/unrolled-denoise.npz"
    cli.fails(f"learn gray.png --init {old} -o model.npz", "--init", "sparsecli/data")


@pytest.mark.parametrize("name", ["denoise-gray-real", "denoise-rgb", "inpaint", "upscale"])
def test_a_shipped_model_states_the_steps_that_it_has(name):
    assert shipped(name).options["steps"] == len(shipped(name).weights["analysis"])


def test_training_leaves_pytorchs_threads_as_they_were(torch, gray):
    torch.set_num_threads(2)
    sparsecli.learn([gray], **SMALL, iterations=1)
    assert torch.get_num_threads() == 2


def test_training_sees_the_model_as_denoising_applies_it(torch):
    from sparsecli.learners.unrolled.unet_trainer import UNetTrainer
    from sparsecli.models.unet import formula, inputs
    from sparsecli.models.unet.weights import weights_of

    weights = weights_of(shipped("denoise-rgb"))
    features = noisy(np.zeros((2, inputs.feature_count(3), 12, 16)), 1)
    conditions = noisy(np.zeros((2, inputs.condition_count(3))), 0.2)
    found = UNetTrainer(weights._asdict()).predict_noise(
        torch.tensor(features), torch.tensor(conditions)
    )
    errors = found.numpy(force=True)[1] - formula.reference(features[1], conditions[1], weights)
    assert errors.std() < 0.05  # Training may round to 16 bits.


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
    from sparsecli.learners.unrolled.enlarger_trainer import EnlargerTrainer
    from sparsecli.models.enlarger import Enlarger, filters_of

    model, planes = shipped("upscale"), noisy(np.zeros((3, 3, 48, 48)), 1)
    larges = EnlargerTrainer(filters_of(model)._asdict(), (2, 3, 4)).enlarge(torch.tensor(planes))
    for scale, small, large in zip((2, 3, 4), planes, larges, strict=True):
        rim = scale * (enlarger := Enlarger(model, scale)).reach
        errors = large.numpy(force=True)[0, :, rim:-rim, rim:-rim] - enlarger(small)
        assert errors.std() < 1e-3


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


def test_a_run_can_be_made_longer_but_not_shorter(torch, gray, tmp_path):
    options = SMALL | {"checkpoint": tmp_path / "state"}
    short = sparsecli.learn([gray], **options, iterations=4)
    longer = sparsecli.learn([gray], **options, iterations=7)
    assert len(longer.objective) == 7 and longer.digest != short.digest
    assert_array_equal(longer.objective[:4], short.objective)
    with pytest.raises(sparsecli.SparsecliError, match="has had 7 iterations"):
        sparsecli.learn([gray], **options, iterations=5)


def test_the_model_is_an_average_of_the_last_weights(torch):
    from sparsecli.learners.unrolled.trainer import Trainer, as_arrays

    class Jittering(Trainer):
        def trained_arrays(self):
            return as_arrays(self._averages)

        def _losses(self, batch):
            return (self._values["x"] - self._tensor(batch)) ** 2

    trainer, rng = Jittering({"x": np.zeros(500)}), np.random.default_rng(0)
    for count in range(1, 1500):
        trainer.learn_from(rng.normal(3, 1, 500), 0.1, count)
    averaged, last = trainer.trained_arrays()["x"], trainer.state()["x.value"]
    assert averaged.mean() == pytest.approx(3, abs=0.3) and averaged.std() < 0.6 * last.std()


@pytest.mark.parametrize("shape", [(1, 64, 1, 1), (2, 96, 7, 5), (3, 32, 18, 23)])
def test_the_fast_correlation_and_its_gradients_agree_with_pytorch(torch, shape):
    from sparsecli.learners.unrolled.correlation import correlate

    torch.manual_seed(0)
    inputs = [torch.randn(each).requires_grad_() for each in (shape, (64, shape[1], 3, 3))]
    pull = torch.randn(shape[0], 64, *shape[2:])
    ours, theirs = (
        [out.detach(), *torch.autograd.grad(out, inputs, pull)]
        for out in (correlate(*inputs), torch.conv2d(*inputs, padding=1))
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, atol=1e-3 * float(expected.std()))


def test_the_kernels_agree_with_pytorch(torch):
    from sparsecli.learners.unrolled.patch_step import fused_step, portable_step
    from sparsecli.models.patchwise.stages import Stage
    from sparsecli.models.patchwise.weights import Weights

    torch.manual_seed(0)
    holes, corners = (
        (torch.rand(3, 21, 18) < 0.4).float(),
        Stage(1, 1, True, (1, 1)).corners((21, 18)),
    )
    shapes = [(2, 3, 21, 18), (128, 64), (128, 64), (64, 64), (2, 64), (64, 128)]
    planes, *weights = inputs = [(0.25 * torch.randn(shape)).requires_grad_() for shape in shapes]
    pull, results = torch.randn(planes.shape), []
    for step in (fused_step, portable_step):
        out = step(planes, holes, corners, Weights(*weights))
        results.append([out.detach(), *torch.autograd.grad(out, inputs, pull)])
    for ours, theirs in zip(*results, strict=True):
        assert_allclose(ours, theirs, atol=1e-3 * float(theirs.abs().max()))
