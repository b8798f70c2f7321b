"""Convolutional coding and learning beside SPORCO, and finding defects by the error map."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import sporco.fft
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve
from sklearn.metrics import roc_auc_score
from sporco.admm.cbpdn import ConvBPDN
from sporco.dictlrn.cbpdndl import ConvBPDNDictLearn
from sporco.util import convdicts

import sparsecli
from benchmarks.data import images
from benchmarks.measuring import CORES, duration, race, scratch, table, time_and_peak, times

sporco.fft.pyfftw_threads = CORES
Row = list[object]
_SIDE, _RIM, _LEARNING_LAMBDA = 240, 8, 0.1


def _grey(image: NDArray) -> NDArray:
    return np.asarray(Image.fromarray(image).convert("L"))


def _details() -> list[NDArray]:
    """The middles of photographs, less a blur, with a rim of zeros for SPORCO's wrapping."""
    middles = (_grey(x)[130:, 130:][:_SIDE, :_SIDE] / 255 for x in images("kodak24")[:7])
    return [np.pad(x - gaussian_filter(x, 3), _RIM).astype(np.float32) for x in middles]


def _filters() -> NDArray:
    return np.moveaxis(convdicts()["G:8x8x64"], -1, 0).astype(np.float32)


def _objective(image: NDArray, codes: sparsecli.Codes, filters: NDArray, lam: float) -> float:
    errors = image - sparsecli.decode(codes, filters)
    return float(np.sum(errors**2, dtype=float) / 2 + lam * abs(codes.matrix).sum(dtype=float))


def _coding(image: NDArray, filters: NDArray) -> Iterator[Row]:
    options = ConvBPDN.Options({"MaxMainIter": 200, "AuxVarObj": True, "RelStopTol": 0})
    for lam in (0.2, 0.05, 0.01):
        peer = partial(ConvBPDN, np.moveaxis(filters, 0, -1), image, lam, dimK=0)
        peer(opt=ConvBPDN.Options({"MaxMainIter": 2})).solve()  # FFTW plans its transforms once.
        (ours,) = race(partial(sparsecli.encode, image, filters, lam=lam, convolutional=True))
        (solver := peer(opt=options)).solve()
        curve, seconds = np.array(solver.getitstat().ObjFun), solver.getitstat().Time
        reached = _objective(image, ours.result, filters, lam)

        def time_to(goal: float, curve: NDArray = curve, seconds: NDArray = seconds) -> float:
            return seconds[np.argmax(curve <= goal) if curve.min() <= goal else -1]

        theirs, rough = time_to(reached), time_to(1.005 * curve.min())
        yield [
            lam,
            f"{ours.result.matrix.nnz:,}",
            duration(ours.seconds),
            f"{reached / curve.min():.5f}",
            duration(theirs),
            times(theirs / ours.seconds),
            times(rough / ours.seconds),
        ]


def _learning(seen: list[NDArray], unseen: list[NDArray]) -> Iterator[Row]:
    lam = _LEARNING_LAMBDA

    def ours() -> NDArray:
        options = {"n_atoms": 32, "patch_size": 8, "lam": lam, "highpass": False}
        return sparsecli.learn(seen, method="convolutional", **options).atoms.reshape(-1, 8, 8)

    def peer() -> NDArray:
        options = ConvBPDNDictLearn.Options({"MaxMainIter": 100}, dmethod="cns")
        first = np.random.default_rng(0).normal(size=(8, 8, 32)).astype(np.float32)
        learner = ConvBPDNDictLearn(first, np.stack(seen, -1), lam, options, dmethod="cns")
        return np.moveaxis(learner.solve().squeeze(), -1, 0)

    def score(filters: NDArray) -> float:
        code = partial(sparsecli.encode, dictionary=filters, lam=lam, convolutional=True)
        return sum(_objective(image, code(image), filters, lam) for image in unseen)

    mine, theirs = race(ours, peer)
    ratio = score(mine.result) / score(theirs.result)
    speed = times(theirs.seconds / mine.seconds)
    yield [duration(mine.seconds), duration(theirs.seconds), speed, f"{ratio:.4f}"]


def _planted() -> Iterator[Row]:
    for count, side, density in ((4, 8, 0.005), (16, 8, 0.001), (8, 12, 0.001)):
        matches = []
        for rng in map(np.random.default_rng, range(100, 110)):
            filters = rng.normal(size=(count, side, side))
            filters /= np.linalg.norm(filters, axis=(1, 2), keepdims=True)
            shape = (4, count, 128, 128)
            codes = rng.normal(size=shape) * (rng.random(shape) < density)
            scenes = fftconvolve(codes, filters[None], "valid", axes=(2, 3)).sum(axis=1)
            noisy = list(scenes + 0.01 * rng.normal(size=scenes.shape))
            atoms = sparsecli.learn(noisy, n_atoms=count, patch_size=side, highpass=False).atoms
            turned = atoms[:, ::-1].reshape(1, count, side, side)
            products = fftconvolve(filters[:, None], turned, axes=(2, 3))
            matches += list(np.abs(products).max(axis=(1, 2, 3)))
        found = f"{np.sum(np.array(matches) > 0.99)} of {len(matches)}"
        yield [f"{count} of {side}×{side}", found, f"{min(matches):.3f}"]


def _large(filters: NDArray) -> Iterator[Row]:
    tiles = np.array([_grey(image) for image in images("kodak24")] * 4).reshape(8, 12, 500, 500)
    with scratch():
        Image.fromarray(np.hstack(np.hstack(tiles))).save("large.tif")
        np.save("filters.npy", filters)
        for lam in (0.2, 0.05, 0.01):
            line = f"encode large.tif -d filters.npy --convolutional --lambda {lam} -o codes.npz"
            seconds, peak = time_and_peak(line, once=True)
            count = sparsecli.load("codes.npz").matrix.nnz
            yield [lam, f"{count:,}", duration(seconds), f"{peak:.0f} MB"]


def _marks(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray:
    """Three scratches and three spots, which are each 1 or −1."""
    picture = Image.new("F", shape[::-1])
    draw = ImageDraw.Draw(picture)
    for _ in range(3):
        start, middle = rng.uniform(20, np.subtract(shape[::-1], 20), (2, 2))
        angle, radius = rng.uniform(0, 2 * np.pi), rng.uniform(2, 6)
        end = start + 50 * np.array([np.cos(angle), np.sin(angle)])
        draw.line([*start, *end], float(rng.choice([-1, 1])), int(rng.integers(1, 4)))
        draw.ellipse([*(middle - radius), *(middle + radius)], float(rng.choice([-1, 1])))
    return np.asarray(picture)


def _defects() -> Iterator[Row]:
    kinds = {
        "3 deviations": lambda marks: 3 * marks,
        "2 deviations": lambda marks: 2 * marks,
        "3 deviations, blurred by 1.5 pixels": lambda marks: 3 * gaussian_filter(marks, 1.5),
    }
    areas = {(kind, method): [] for kind in kinds for method in ("online", "convolutional")}
    for seed, texture in enumerate(images("textures")[::5]):
        good, other = np.split(_grey(texture), 2)
        marks = _marks(other.shape, np.random.default_rng(seed))
        for method in ("online", "convolutional"):
            dictionary = sparsecli.learn([good], method=method)
            for kind, strength in kinds.items():
                part = (other + other.std() * strength(marks)).clip(0, 255).round().astype("u1")
                _, errors = sparsecli.encode([part], dictionary, error_map=True)
                areas[kind, method].append(roc_auc_score(marks.ravel() != 0, errors.ravel()))
    for (kind, method), each in areas.items():
        yield [kind, f"`{method}`", f"{np.mean(each):.3f}", f"{min(each):.3f}"]


def main() -> None:
    details, filters = _details(), _filters()
    header = "λ | Nonzeros | Time | Objective / optimum | SPORCO's time | Speed | To within 0.5%"
    table("Convolutional coding", header, _coding(details[0], filters))
    table("24 megapixels", "λ | Nonzeros | Time | Memory", _large(filters))
    header = "Time | SPORCO's | Speed | Objective / SPORCO's"
    table("Learning filters", header, _learning(details[:4], details[4:]))
    table("Planted filters", "Filters | Recovered | Least correlation", _planted())
    table("Defects", "Marks | Dictionary | Mean area | Least", _defects())
