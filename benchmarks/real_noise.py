"""Real noise with no options, beside bm3d at the one σ that suits each set best."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import bm3d
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from benchmarks.data import DATA, HELD_OUT_TEXTURES, images, psnrs, take_folder, write_folder
from benchmarks.measuring import run, scratch, table

Images = list[NDArray]
Row = list[object]
# bm3d is slow, so it sees a crop of each image, and is scored on the middle of that.
CROP_SIDE, MIDDLE = 160, np.s_[16:-16, 16:-16]
SIGMAS = (10, 14, 20, 28, 40, 56, 80, 112)
BLURS = np.arange(0.5, 5.1, 0.25)
AS_FLOATS = "--depth float --format npy"


class Pairs(NamedTuple):
    name: str
    folder: str
    shots: str
    truths: str
    options: str = "--format png"
    # The truth was taken at another exposure, so a gain and an offset are fitted to it.
    is_fitted: bool = False

    def scores(self, results: Images, truths: Images) -> NDArray:
        if self.is_fitted:
            results = [
                np.polyval(np.polyfit(result.ravel(), truth.ravel(), 1), result)
                for result, truth in zip(map(np.float64, results), truths, strict=True)
            ]
        return psnrs(results, truths)


SETS = [
    Pairs("`camera-jpeg/`", "camera-jpeg", "*_real.JPG", "*_mean.JPG"),
    Pairs("`camera-noise/`", "camera-noise", "*_real.png", "*_mean.png"),
    Pairs("`phone/`", "phone", "*_real.png", "*_mean.png"),
    Pairs("`microscope/`", "microscope", "*_1.png", "*_mean.png", AS_FLOATS),
    Pairs("`instruments/`, OCT", "instruments", "oct*_real.png", "oct*_mean.png", AS_FLOATS, True),
    Pairs(
        "`instruments/`, widefield", "instruments", "w*_real.png", "w*_mean.png", AS_FLOATS, True
    ),
]


def _ours(options: str = "--format png") -> Images:
    run(f"denoise in --out-dir out --force -q {options}")
    return take_folder("out")


def _copy(paths: Iterator[Path]) -> None:
    write_folder("in", [])
    for path in paths:
        shutil.copy(path, "in")


def _crop(image: NDArray) -> NDArray:
    top, left = ((side - CROP_SIDE) // 2 for side in image.shape[:2])
    return image[top : top + CROP_SIDE, left : left + CROP_SIDE]


def _in_the_middle(pairs: Pairs, crops: Images, truths: Images) -> float:
    return pairs.scores([x[MIDDLE] for x in crops], [_crop(x)[MIDDLE] for x in truths]).mean()


def _best_bm3d(pairs: Pairs, shots: Images, truths: Images) -> Row:
    """σ is chosen on at most eight of the images. The score has one peak, where the search ends."""

    def score(sigma: float, step: int) -> float:
        clean = bm3d.bm3d_rgb if shots[0].ndim == 3 else bm3d.bm3d
        crops = [clean(np.float32(_crop(shot)), sigma) for shot in shots[::step]]
        return _in_the_middle(pairs, crops, truths[::step])

    best, chosen = -np.inf, SIGMAS[0]
    for sigma in SIGMAS:
        if (found := score(sigma, -(-len(shots) // 8))) < best:
            break
        best, chosen = found, sigma
    return [f"{score(chosen, 1):.2f}", chosen]


def _best_blur(pairs: Pairs, frame: NDArray, truth: NDArray) -> float:
    blurred = [gaussian_filter(np.float32(frame), width, axes=(0, 1)) for width in BLURS]
    return pairs.scores(blurred, [truth] * len(BLURS)).max()


def _quarters_off(frame: NDArray, clean: NDArray, truth: NDArray) -> float:
    """The truth is blurred, since it holds a fiftieth of the frame's own noise."""
    scene = gaussian_filter(np.float32(truth), 4)
    quarters = (scene <= np.quantile(scene, 0.25), scene >= np.quantile(scene, 0.75))
    return max(abs(clean[each].mean() / frame[each].mean() - 1) for each in quarters)


def _gains(gains: NDArray) -> Row:
    return [f"{gains.mean():+.2f}", f"{gains.min():+.2f}"]


def _pairs() -> None:
    whole, crops = [], []
    for pairs in SETS:
        _copy((DATA / pairs.folder).glob(pairs.shots))
        shots, truths = images(pairs.folder, pairs.shots), images(pairs.folder, pairs.truths)
        found = _ours(pairs.options)
        before, after = pairs.scores(shots, truths), pairs.scores(found, truths)
        blurs = [_best_blur(pairs, *each) for each in zip(shots, truths, strict=True)]
        means = f"{before.mean():.2f}", f"{after.mean():.2f}"
        whole.append([pairs.name, *means, *_gains(after - before), *_gains(after - blurs)])
        ours = (_in_the_middle(pairs, list(map(_crop, each)), truths) for each in (shots, found))
        crops.append([pairs.name, *(f"{x:.2f}" for x in ours), *_best_bm3d(pairs, shots, truths)])
        if pairs.folder == "microscope":
            error = max(map(_quarters_off, shots, found, truths))
            print(f"\nThe quarters of {pairs.name} keep their means to within {error:.1%}")
    header = "Images | Before | After | Gain | Least | Over the best blur | Least"
    table("Real pairs", header, whole)
    table("Their middles, beside bm3d", "Images | As shot | `denoise` | `bm3d` | Its σ", crops)


def _row(name: str, spoilt: Images, truths: Images) -> Row:
    before, after = (psnrs(each, truths) for each in (spoilt, _ours()))
    return [name, f"{before.mean():.2f}", f"{after.mean():.2f}", *_gains(after - before)]


def _made_up() -> Iterator[Row]:
    for folder, quality in (("classic5", 10), ("classic5", 30), ("mcmaster", 10), ("mcmaster", 30)):
        write_folder("in", [])
        for number, image in enumerate(truths := images(folder, "*.*")):
            Image.fromarray(image).save(f"in/{number:02}.jpg", quality=quality)
        yield _row(
            f"`{folder}/`, JPEG quality {quality}", images(Path("in").resolve(), "*"), truths
        )
    small = [image[150:350, 150:350] for image in images("mcmaster", "*.*")[:6]]
    rng = np.random.default_rng(0)
    grainy = [np.uint8(rng.normal(image, 12).round().clip(0, 255)) for image in small]
    for factor in (2, 3, 4):
        spoilt, truths = (
            [np.asarray(Image.fromarray(x).resize((200 * factor,) * 2)) for x in each]
            for each in (grainy, small)
        )
        write_folder("in", spoilt)
        yield _row(f"McMaster crops, σ 12, enlarged ×{factor}", spoilt, truths)


def _clean() -> Iterator[Row]:
    sets = {f"`{folder}/`": images(folder, "*.*") for folder in ("set12", "mcmaster", "screens")}
    textures = [images("textures", f"{name}.png")[0] for name in HELD_OUT_TEXTURES]
    sets["Textures kept out of training"] = textures
    sets["The same in grey"] = [np.asarray(Image.fromarray(x).convert("L")) for x in textures]
    for name, truths in sets.items():
        write_folder("in", truths)
        scores = psnrs(_ours(), truths)
        yield [name, f"{np.isinf(scores).sum()} of {len(scores)}", f"{scores.min():.1f}"]


def main() -> None:
    with scratch():
        _pairs()
        table("JPEG and enlarged noise", "Images | Before | After | Gain | Least", _made_up())
        table("Clean images", "Images | Unchanged | Least PSNR from the input", _clean())
