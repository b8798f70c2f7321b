"""python -m training.estimator FOLDER FILE trains the noise estimator on a folder's images."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from benchmarks.data import images
from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.dct import BANDS, BLOCK_SIDE, N_BANDS
from sparsecli.imaging.pixels import finite_bounds
from sparsecli.imaging.resampling import rescale
from sparsecli.learners.tiles import sample_tiles
from sparsecli.learners.unrolled import optimizer
from sparsecli.noise.blocks import FLOOR, band_powers, blocks_of
from sparsecli.noise.description import KINDS
from sparsecli.noise.network import DILATIONS, LAYERS, REACH, WIDTH, Estimator
from sparsecli.noise.scaling import Scaling
from sparsecli.noise.simulation import Shot, random_shot

SIDE, EXAMPLES, ITERATIONS, BATCH, RATE = 176, 16_000, 12_000, 24, 3e-3
SHARES = {
    1: {"clean": 24, "white": 16, "photons": 36, "camera": 4, "correlated": 6, "resized": 6,
        "compressed": 8},
    3: {"clean": 22, "white": 12, "photons": 4, "camera": 36, "correlated": 7, "resized": 6,
        "compressed": 9, "composite": 4},
}  # fmt: skip
# A band this much weaker than the mean is as good as empty.
EMPTY_BAND = 0.05


class Example(NamedTuple):
    features: NDArray
    levels: NDArray
    spectrum: NDArray
    kind: int


def _truth(shot: Shot) -> tuple[NDArray, NDArray]:
    """The noise's variance in each block, and its relative σ in each colour and band."""
    noise = mix(opponent_axes(len(shot.mean)), shot.noisy - shot.mean)
    wide = np.pad(noise, [(0,), (BLOCK_SIDE // 2,), (BLOCK_SIDE // 2,)], "symmetric")
    between = band_powers(blocks_of(wide))
    between = between[:, 1:] + between[:, :-1]
    powers = (between[:, :, 1:] + between[:, :, :-1]) / 4
    variances = powers.mean(axis=0) @ BANDS.sum(axis=0) / BANDS.sum()
    if shot.variance is not None and shot.variance.any():
        expected = blocks_of(shot.variance).mean(axis=-1)
        # Clipping and blurring lower it. White noise is told as it was before any clipping.
        variances = expected * (1 if shot.kind == "white" else variances.sum() / expected.sum())
    relative = (powers / (variances + 0.3 * variances.mean() + 1e-9)[..., None]).mean(axis=(1, 2))
    relative /= relative.mean(axis=0) @ BANDS.sum(axis=0) / BANDS.sum() + 1e-9
    return variances, np.sqrt(relative + EMPTY_BAND**2)


def example(photos: list[NDArray], rng: np.random.Generator) -> Example:
    shot = random_shot(photos, SIDE, SHARES[len(photos[0])], rng)
    image = np.moveaxis(shot.noisy, 0, -1)
    bounds = finite_bounds(image)
    scaling = Scaling.of(image, bounds, shot.quantisation)
    if rng.random() < 0.5:  # As a part of a larger image.
        low, high = (
            end + rng.random() * (limit - end)
            for end, limit in ((scaling.origin, 0), (scaling.origin + scaling.unit, 255))
        )
        low = scaling.origin if shot.kind == "photon" else low
        scaling = Scaling(low, max(high - low, scaling.unit), scaling.bounds, shot.quantisation)
    variances, spectrum = _truth(shot)
    levels = np.log1p(np.sqrt(variances) / scaling.unit / FLOOR)
    spectra = np.full((3, N_BANDS), np.nan)
    spectra[: len(spectrum)] = np.nan if shot.kind == "none" else np.log(spectrum)
    features = scaling.features(shot.noisy).astype(np.float16)
    return Example(features, levels.astype(np.float32), spectra.ravel(), KINDS.index(shot.kind))


class Trainable(Estimator):
    """The same layers, by PyTorch's own routines, whose gradients are several times faster."""

    def linear(self, name: str, values: torch.Tensor) -> torch.Tensor:
        return functional.linear(values, self.layers[name][:-1].T, self.layers[name][-1])

    def rectified(self, values: torch.Tensor) -> torch.Tensor:
        return values.relu_()

    def convolved(self, name: str, grid: torch.Tensor) -> torch.Tensor:
        layer, gap = self.layers[name], DILATIONS[name]
        taps = layer[:-1].reshape(3, 3, WIDTH, WIDTH).permute(3, 2, 0, 1)
        return functional.conv2d(grid.movedim(3, 1), taps, layer[-1], dilation=gap).movedim(1, 3)


def _loss(estimator: Estimator, batch: list[Example], rng: np.random.Generator) -> torch.Tensor:
    """On a part of each example, so that small images are judged well too."""
    features, levels, spectra, kinds = (np.stack(each) for each in zip(*batch, strict=True))
    rows, columns = rng.integers(4, 16, 2) if rng.random() < 0.25 else levels.shape[1:]
    features, levels = features[:, :rows, :columns], levels[:, :rows, :columns]
    features = np.pad(features, [(0,), (REACH,), (REACH,), (0,)], "symmetric")
    with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
        blocks = estimator.local(torch.from_numpy(features).float())
    blocks = blocks.flatten(1, 2).float()
    summary = estimator.summary(blocks)
    misses = estimator.levels(blocks, summary) - torch.tensor(levels).flatten(1)
    shapes = estimator.spectrum(summary) - torch.tensor(np.nan_to_num(spectra))
    return (
        misses.abs().mean()
        + 0.7 * (shapes.abs() * torch.tensor(np.isfinite(spectra))).mean()
        + 0.15 * functional.cross_entropy(estimator.kind(summary), torch.tensor(kinds))
    )


def first_layers(rng: np.random.Generator) -> dict[str, NDArray]:
    return {
        name: np.pad(rng.normal(0, 0.7 / np.sqrt(inputs), (inputs, outputs)), [(0, 1), (0, 0)])
        for name, (inputs, outputs) in LAYERS.items()
    }


def train(examples: list[Example], start: dict[str, NDArray], iterations: int) -> NDArray:
    """The layers, as the fields of one record."""
    rng, states, recent = np.random.default_rng(0), {name: {} for name in LAYERS}, []
    layers = {name: torch.tensor(start[name]).float().requires_grad_() for name in LAYERS}
    estimator = Trainable(layers)
    for count in range(1, iterations + 1):
        loss = _loss(estimator, [examples[x] for x in rng.integers(len(examples), size=BATCH)], rng)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(layers.values(), 1.0)
        rate = RATE * min(count / 100, 1 - (count - 1) / iterations)
        with torch.no_grad():
            for name, layer in layers.items():
                update = optimizer.direction(layer.grad, states[name], count, rotate=True)
                layer.mul_(1 - 0.1 * rate).sub_(update, alpha=rate).grad = None
        recent.append(loss.item())
        if count % 500 == 0:
            print(f"{count}: {np.mean(recent[-500:]):.4f}", flush=True)
    arrays = {name: layer.detach().numpy() for name, layer in layers.items()}
    return np.array(tuple(arrays.values()), [(name, "<f4", x.shape) for name, x in arrays.items()])


def with_halves(tiles: list[NDArray]) -> list[NDArray]:
    """Shrunken photographs are sharper, and finer in texture."""
    return tiles + [rescale(tile, 0.6).clip(0, 1) for tile in tiles if min(tile.shape[1:]) > 300]


if __name__ == "__main__":
    folder, file = sys.argv[1:]
    pictures = images(Path(folder).resolve())
    sets = [with_halves(sample_tiles(pictures, gray, 0)) for gray in (True, False)]
    made = [example(sets[x % 2], np.random.default_rng(x)) for x in range(EXAMPLES)]
    np.save(file, train(made, first_layers(np.random.default_rng(0)), ITERATIONS))
