"""python -m training.estimator FOLDER FILE trains the noise estimator.

FOLDER is what `training.images` writes for the colour denoiser.
"""

import sys
from collections import deque
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from benchmarks.data import images
from sparsecli.imaging.color import LUMA, mix
from sparsecli.imaging.resampling import rescale
from sparsecli.imaging.windows import random_window
from sparsecli.learners.unrolled import optimizer
from sparsecli.noise.description import SOURCES
from sparsecli.noise.features import Reference, block_features
from sparsecli.noise.network import DILATIONS, LAYERS, LEVEL_FLOOR, REACH, WIDTH, Estimator
from sparsecli.noise.simulation import random_shot
from sparsecli.noise.simulation.overlays import with_overlay
from sparsecli.noise.simulation.shot import WHITE, Shot
from sparsecli.noise.simulation.synthetic import clean_shot
from sparsecli.noise.spectrum import N_BANDS

SIDE, ITERATIONS, BATCH, RATE, WEIGHT_DECAY = 176, 20_000, 20, 1.5e-3, 0.05
# Making an example costs more than learning from it, so each stays a while among the recent ones.
NEW_EXAMPLES, RECENT_EXAMPLES = 3, 12_000
SHARES = {
    1: {"white": 16, "uneven": 1, "photons": 32, "speckle": 7, "camera": 2, "raw": 1,
        "correlated": 6, "resized": 4, "compressed": 7},
    3: {"white": 12, "uneven": 1, "photons": 4, "camera": 27, "raw": 10,
        "correlated": 7, "resized": 4, "compressed": 8, "composite": 4},
}  # fmt: skip
SHARE_OF_CLEAN = 0.3
# Noise that is this faint beside an image's quietest detail cannot be seen, nor removed.
HIDDEN = 0.3
SHARE_OF_PAIRS = 0.08


class Example(NamedTuple):
    """The features of an image, and what the estimator should say. NaN stands for no answer."""

    features: NDArray
    levels: NDArray
    spectrum: NDArray
    gains: NDArray
    source: int


def example_of(shot: Shot, rng: np.random.Generator) -> Example:
    reference, noise = Reference.of(shot.noisy, shot.random_bounds(rng)), shot.noise()
    features = block_features(shot.noisy, reference).astype(np.float16)
    levels = np.full(features.shape[:2], np.nan, np.float32)
    spectrum, gains = np.full((3, N_BANDS, N_BANDS), np.nan, "f"), np.full(3, np.nan, "f")
    if noise.sigma:
        levels[:] = np.log(noise.sigma * noise.levels / reference.unit + LEVEL_FLOOR)
        spectrum[: len(noise.gains)] = np.log(noise.spectrum) / 2
        gains[: len(noise.gains)] = np.log(noise.gains)
    is_seen = noise.sigma > HIDDEN * reference.unit
    source = SOURCES.index(shot.source if is_seen else "none")
    return Example(features, levels, spectrum.ravel(), gains, source)


class Trainable(Estimator):
    """The same layers, by PyTorch's own routines, whose gradients are several times faster."""

    def linear(self, name: str, values: torch.Tensor) -> torch.Tensor:
        return functional.linear(values, self.layers[name][:-1].T, self.layers[name][-1])

    def relu(self, values: torch.Tensor) -> torch.Tensor:
        return values.relu_()

    def convolve(self, name: str, grid: torch.Tensor) -> torch.Tensor:
        layer, gap = self.layers[name], DILATIONS[name]
        taps = layer[:-1].reshape(3, 3, WIDTH, WIDTH).permute(3, 2, 0, 1)
        return functional.conv2d(grid.movedim(3, 1), taps, layer[-1], dilation=gap).movedim(1, 3)


def _mean_error(found: torch.Tensor, truth: NDArray) -> torch.Tensor:
    errors = found - torch.tensor(np.nan_to_num(truth)).reshape(found.shape)
    return (errors.abs() * torch.tensor(np.isfinite(truth)).reshape(found.shape)).mean()


def _loss(estimator: Estimator, batch: list[Example], rng: np.random.Generator) -> torch.Tensor:
    """Return the loss, at times on a part of each example, so that small images are judged well."""
    features, levels, spectra, gains, sources = map(np.stack, zip(*batch, strict=True))
    rows, columns = rng.integers(3, 16, 2) if rng.random() < 0.25 else levels.shape[1:]
    features, levels = features[:, :rows, :columns], levels[:, :rows, :columns]
    features = np.pad(features, [(0,), (REACH,), (REACH,), (0,)], "symmetric")
    with torch.autocast("cpu", enabled=optimizer.FAST_FLOAT is torch.bfloat16):
        blocks = estimator.local(torch.from_numpy(features).float())
    blocks = blocks.flatten(1, 2).float()
    _, late = summaries = estimator.summaries(blocks)
    return (
        _mean_error(estimator.levels(blocks, summaries), levels)
        + 0.7 * _mean_error(estimator.linear("spectrum", late), spectra)
        + 0.3 * _mean_error(estimator.linear("channels", late), gains)
        + 0.25 * functional.cross_entropy(estimator.linear("source", late), torch.tensor(sources))
    )


class Examples:
    """Makes examples from RGB scenes, and from pairs whose noisy planes lie above the clean."""

    def __init__(self, scenes: list[NDArray], pairs: list[NDArray]) -> None:
        # Shrunken photographs are sharper, and finer in texture.
        halves = [rescale(each, 0.6).clip(0, 1) for each in scenes if min(each.shape[1:]) > 300]
        self._scenes = {3: scenes + halves, 1: [mix(LUMA[None], each) for each in scenes + halves]}
        # The grey ones are mostly measurements, in which a little noise is left.
        coloured = [np.ptp(each, axis=0).any() for each in scenes + halves]
        self._spotless = {x: list(compress(each, coloured)) for x, each in self._scenes.items()}
        self._pairs = pairs

    def draw(self, rng: np.random.Generator) -> Example:
        channels = int(rng.choice([1, 3]))
        if rng.random() < SHARE_OF_PAIRS:
            pair = self._pairs[rng.integers(len(self._pairs))]
            noisy, clean = np.split(WHITE * random_window(pair, SIDE, rng, recolour=False), 2)
            if channels == 1:
                noisy, clean = mix(LUMA[None], noisy), mix(LUMA[None], clean)
            return example_of(with_overlay(Shot(noisy, clean, "raw"), rng), rng)
        if rng.random() < SHARE_OF_CLEAN:
            shot = clean_shot(self._spotless[channels], SIDE, rng)
            return example_of(with_overlay(shot, rng), rng)
        return example_of(random_shot(self._scenes[channels], SIDE, SHARES[channels], rng), rng)


def first_layers(rng: np.random.Generator) -> dict[str, NDArray]:
    return {
        name: np.pad(rng.normal(0, 0.7 / np.sqrt(inputs), (inputs, outputs)), [(0, 1), (0, 0)])
        for name, (inputs, outputs) in LAYERS.items()
    }


def train(examples: Examples, start: dict[str, NDArray], iterations: int) -> NDArray:
    """Return the layers, as the fields of one record."""
    rng, states, losses = np.random.default_rng(0), {name: {} for name in LAYERS}, []
    layers = {name: torch.tensor(start[name]).float().requires_grad_() for name in LAYERS}
    estimator, recent = Trainable(layers), deque[Example](maxlen=RECENT_EXAMPLES)
    recent.extend(examples.draw(rng) for _ in range(min(iterations, RECENT_EXAMPLES // 10)))
    for count in range(1, iterations + 1):
        recent.extend(examples.draw(rng) for _ in range(NEW_EXAMPLES))
        loss = _loss(estimator, [recent[at] for at in rng.integers(len(recent), size=BATCH)], rng)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(layers.values(), 1.0)
        rate = RATE * min(count / 100, 1 - (count - 1) / iterations)
        with torch.no_grad():
            for name, layer in layers.items():
                step = optimizer.muon(layer.grad, states[name])
                layer.mul_(1 - WEIGHT_DECAY * rate).sub_(step, alpha=rate).grad = None
        losses.append(loss.item())
        if count % 500 == 0:
            print(f"{count}: {np.mean(losses[-500:]):.4f}", flush=True)
    arrays = {name: layer.detach().numpy() for name, layer in layers.items()}
    return np.array(tuple(arrays.values()), [(name, "<f2", x.shape) for name, x in arrays.items()])


def examples_in(folder: Path) -> Examples:
    """Return the maker of examples. An image that is its own twin is a clean scene."""
    scenes, pairs = [], []
    for noisy, clean in zip(images(folder / "noisy"), images(folder / "clean"), strict=True):
        planes = np.moveaxis(np.dstack([noisy, clean]), -1, 0) / np.float32(
            np.iinfo(clean.dtype).max
        )
        if np.array_equal(noisy, clean):
            scenes.append(np.repeat(planes[: len(planes) // 2], 6 // len(planes), axis=0))
        else:
            pairs.append(planes)
    return Examples(scenes, pairs)


if __name__ == "__main__":
    folder, file = sys.argv[1:]
    start = first_layers(np.random.default_rng(0))
    np.save(file, train(examples_in(Path(folder).resolve()), start, ITERATIONS))
