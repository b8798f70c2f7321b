"""python -m training.deblurrer FOLDER gray|rgb OUTPUT [ITERATIONS [INIT]] trains for `deblur`.

The prior starts as the denoiser of white noise, and learns from the rounds of its own deblurring.
"""

import sys
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import sparsecli
from benchmarks.data import images
from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.filters import local_mean
from sparsecli.imaging.operators import Blur
from sparsecli.imaging.pixels import unit_planes
from sparsecli.imaging.psf import psf_from
from sparsecli.imaging.resampling import rescale
from sparsecli.imaging.windows import log_uniform
from sparsecli.learners.unrolled.batches import NoisyBatch
from sparsecli.learners.unrolled.trainer import one_torch_thread
from sparsecli.learners.unrolled.unet_trainer import UNetTrainer
from sparsecli.models.unet import inputs
from sparsecli.models.unet.network import UNet
from sparsecli.models.unet.weights import Weights, weights_of
from sparsecli.noise.simulation.synthetic import picture
from sparsecli.restoration.deblurring import splitting
from sparsecli.restoration.deblurring.prior import Network, ScenePrior, as_network
from sparsecli.restoration.priors import UNBOUNDED
from sparsecli.restoration.shipped import shipped
from sparsecli.runtime.parallel import threads
from training.blurs import flat_blur, mistaken, processed, specimen

ITERATIONS, BATCH, RATE, WARM_UP = 8000, 14, 1.1e-3, 60
CROP, SCENE, VOLUME, POOL, REFRESH = 64, 144, 64, 1200, 50
SHARE_OF_VOLUMES = 0.02
# A rough round's errors are large beside this, and so count as much as a fine round's.
SCALE = 2.0


def _shot(scenes: list[NDArray], rng: np.random.Generator) -> tuple[NDArray, NDArray, float]:
    """Return a scene, its blur, and the noise's σ."""
    if len(scenes[0]) == 1 and rng.random() < SHARE_OF_VOLUMES:
        widths = rng.uniform(0.7, 1.4) * np.array([rng.uniform(1, 2.5), 1, 1])
        kernel = psf_from(gaussian=widths).kernel
        return specimen(VOLUME, rng)[None], kernel, float(log_uniform(rng, 1.5, 14))
    scene = picture(scenes, SCENE, rng, graphics=0.04)
    sigma = log_uniform(rng, *((1, 4.5) if rng.random() < 0.7 else (0.4, 14)))
    return scene, flat_blur(rng), float(sigma)


def _examples(scenes: list[NDArray], network: Network, rng: np.random.Generator) -> list:
    """Deblur a made-up image, and return crops of what the network is given, with their errors."""
    scene, kernel, sigma = _shot(scenes, rng)
    is_flat, is_linear = kernel.ndim == 2, rng.random() < 0.25
    scene = 255 * (scene.clip(0) / 255) ** 2.2 if is_linear and is_flat else scene
    shape = tuple(side - own + 1 for side, own in zip(scene.shape[1:], kernel.shape, strict=True))
    image = Blur(kernel, shape).forward(scene).astype(np.float32)
    levels = np.ones(image.shape, np.float32)
    if is_linear:
        levels = ((image.clip(0) + 1) / (np.median(image).clip(0) + 1)) ** rng.uniform(0.3, 0.55)
        levels = levels.clip(0.2, 4).astype(np.float32)
    image += sigma * levels * rng.standard_normal(image.shape, np.float32)
    doubt = float(is_flat and rng.random() < (0.4 if len(scene) == 1 else 0.6))
    told = kernel
    # Even a blur that the user gives may be measured, and its picture a camera's.
    if is_flat and rng.random() < (0.85 if doubt else 0.3):
        told = mistaken(kernel, rng.uniform(0.3, 1.2) * (doubt or 0.25), rng)
        image = processed(image, sigma * levels, rng, may_compress=bool(doubt) and not is_linear)
    unit = np.hypot(
        sigma * rng.lognormal(0, 0.08), doubt * rng.uniform(0.001, 0.008) * np.ptp(image)
    )
    image, scene = (np.float32(each / unit) for each in (image, scene))
    blur, seen = Blur(told.astype(np.float32), shape), []

    def watched(plane: NDArray, errors: NDArray, conditions: NDArray) -> NDArray:
        seen.append((plane.copy(), errors, conditions))
        return network(plane, errors, conditions)

    levels = local_mean(levels, 2)
    shared = np.sqrt(np.mean(levels**2, axis=0, keepdims=True))
    prior = ScenePrior(watched, blur, blur.extend(shared)[0], np.float32(0), doubt)
    variances = np.square(levels / shared).clip(0.5)
    observed = splitting.Observed(image, variances, np.isfinite(image), np.isnan(image))
    sigmas = splitting.schedule(max(np.ptp(image), rng.uniform(0, 255) / unit), kernel.ndim)
    trust = splitting.TRUSTS[kernel.ndim]
    splitting.half_quadratic_splitting(observed, blur, blur.extend(image), sigmas, prior, trust)
    # What the image hardly shows of the scene is not for the network to know.
    truth = np.where(blur.adjoint(np.ones_like(image)) > 0.4, scene, np.nan)
    if is_flat:  # The last round's errors stay, so it gets more crops.
        return [_crop(*seen[at], truth, rng) for at in [*range(len(seen)), -1] * 2]
    axes = np.arange(len(sigmas))[::-1] % 3
    truths = [plane for axis in axes for plane in np.moveaxis(truth, 1 + axis, 0)]
    shown = [at for at, plane in enumerate(truths) if np.isfinite(plane).any()]
    return [_crop(*seen[at], truths[at], rng) for at in rng.choice(shown, 80)]


def _crop(
    plane: NDArray, levels: NDArray, conditions: NDArray, truth: NDArray, rng: np.random.Generator
) -> NoisyBatch:
    top, left = rng.integers(plane.shape[1] - CROP + 1, size=2)
    window = np.s_[..., top : top + CROP, left : left + CROP]
    cells = levels[window][::2, ::2]
    errors = inputs.to_cells((plane - truth)[window]).reshape(-1, *cells.shape) / cells
    weights = np.float32(SCALE) * np.isfinite(errors[:1])
    features = inputs.features(plane[window], cells, UNBOUNDED)
    return NoisyBatch(features, conditions, weights, weights * np.nan_to_num(errors))


def train(folder: str, color_space: str, output: str, iterations: int, init: str | None) -> None:
    planes = (unit_planes(np.atleast_3d(x)[..., :3]) for x in images(Path(folder).resolve()))
    colours = [each for each in planes if len(each) == 3]
    scenes = [rescale(from_rgb(x, color_space), size) for x in colours for size in (1, 0.7, 0.5)]
    scenes = [each for each in scenes if min(each.shape[1:]) >= SCENE]
    model = sparsecli.load(init) if init else shipped(f"denoise-{color_space}")
    weights = weights_of(model)
    if not init:  # Its conditions had another meaning.
        rng = np.random.default_rng(0)
        weights = weights._replace(
            embedding=rng.normal(0, 0.3, weights.embedding.shape),
            response=0 * weights.response,
            biases=weights.biases_for(np.zeros(weights.embedding.shape[1])).ravel(),
        )
    trainer, pool, losses = UNetTrainer(weights._asdict()), deque(maxlen=POOL), []
    rng, made = np.random.default_rng(iterations), 0
    for count in range(1, iterations + 1):
        if count % REFRESH == 1:
            arrays = trainer.trained_arrays()
            network = as_network(UNet(Weights(*map(arrays.get, Weights._fields))))
        while made < POOL / 2 + count * BATCH / 1.5:
            pool.extend(examples := _examples(scenes, network, rng))
            made += len(examples)
        crops = (pool[at] for at in rng.choice(len(pool), BATCH, replace=False))
        batch = NoisyBatch(*map(np.stack, zip(*crops, strict=True)))
        rate = RATE * min(count / WARM_UP, (1 - (count - 1) / iterations) / 0.8, 1)
        losses.append(trainer.learn_from(batch, rate, count))
        if count % 250 == 0 or count == iterations:
            print(count, np.mean(losses[-250:]), flush=True)
            arrays = trainer.trained_arrays()
            options = {key: model.options[key] for key in ("method", "steps", "n_atoms")}
            trained = replace(
                model,
                atoms=arrays.pop("atoms").reshape(model.atoms.shape),
                weights=arrays,
                objective=np.float32(losses),
                options=options | {"task": "denoise", "examples": "deblur"},
            )
            sparsecli.save(output, trained)


if __name__ == "__main__":
    folder, color_space, output, iterations, init = [*sys.argv[1:], None, None][:5]
    with one_torch_thread(), threads(1):
        train(folder, color_space, output, int(iterations or ITERATIONS), init)
