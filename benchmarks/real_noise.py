"""Real noise with no options, beside bm3d at the one σ that suits each set best."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import bm3d
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from benchmarks.data import DATA, images, psnrs, take_folder, write_folder
from benchmarks.measuring import run, scratch, table

Images = list[NDArray]
Row = list[object]
# bm3d is slow, so it sees a crop of each image, and is scored on the middle of that.
CROP, MIDDLE = np.s_[176:336, 176:336], np.s_[16:-16, 16:-16]
SIGMAS = (10, 14, 20, 28, 40, 56)
BLURS = np.arange(0.5, 4.1, 0.25)


def _ours(options: str = "--format png") -> Images:
    run(f"denoise in --out-dir out --force -q {options}")
    return take_folder("out")


def _copy(paths: Iterator[Path]) -> None:
    write_folder("in", [])
    for path in paths:
        shutil.copy(path, "in")


def _in_the_middle(crops: Images, truths: Images) -> float:
    return psnrs([x[MIDDLE] for x in crops], [x[CROP][MIDDLE] for x in truths]).mean()


def _best_bm3d(shots: Images, truths: Images) -> Row:
    """σ is chosen on at most eight of the images. The score has one peak, where the search ends."""

    def score(sigma: float, step: int) -> float:
        clean = bm3d.bm3d_rgb if shots[0].ndim == 3 else bm3d.bm3d
        crops = [clean(np.float32(shot[CROP]), sigma) for shot in shots[::step]]
        return _in_the_middle(crops, truths[::step])

    best, chosen = -np.inf, SIGMAS[0]
    for sigma in SIGMAS:
        if (found := score(sigma, -(-len(shots) // 8))) < best:
            break
        best, chosen = found, sigma
    return [f"{score(chosen, 1):.2f}", chosen]


def _best_blur(frame: NDArray, truth: NDArray) -> float:
    return psnrs([gaussian_filter(np.float32(frame), x) for x in BLURS], [truth] * len(BLURS)).max()


def _quarters_off(frame: NDArray, clean: NDArray, truth: NDArray) -> float:
    """The truth is blurred, since it holds a fiftieth of the frame's own noise."""
    scene = gaussian_filter(np.float32(truth), 4)
    quarters = (scene <= np.quantile(scene, 0.25), scene >= np.quantile(scene, 0.75))
    return max(abs(clean[each].mean() / frame[each].mean() - 1) for each in quarters)


def _gains(gains: NDArray) -> Row:
    return [f"{gains.mean():+.2f}", f"{gains.min():+.2f}"]


def _pairs() -> None:
    whole, crops = [], []
    for folder, shot, mean, options in [
        ("camera-jpeg", "*_real.JPG", "*_mean.JPG", "--format png"),
        ("camera-noise", "*_real.png", "*_mean.png", ""),
        ("microscope", "*_1.png", "*_mean.png", "--depth float --format npy"),
    ]:
        _copy((DATA / folder).glob(shot))
        shots, truths, found = images(folder, shot), images(folder, mean), _ours(options)
        before, after, name = psnrs(shots, truths), psnrs(found, truths), f"`{folder}/`"
        whole.append([name, f"{before.mean():.2f}", f"{after.mean():.2f}", *_gains(after - before)])
        ours = (f"{_in_the_middle([x[CROP] for x in each], truths):.2f}" for each in (shots, found))
        crops.append([name, *ours, *_best_bm3d(shots, truths)])
    blurs = np.array(list(map(_best_blur, shots, truths)))
    whole.append(
        [f"{name}, against the best blur", f"{blurs.mean():.2f}", "", *_gains(after - blurs)]
    )
    table("Real pairs", "Images | Before | After | Mean gain | Least gain", whole)
    print(f"\nQuarters' means are within {max(map(_quarters_off, shots, found, truths)):.1%}")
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
    for folder in ("set12", "mcmaster", "screens"):
        write_folder("in", truths := images(folder, "*.*"))
        scores = psnrs(_ours(), truths)
        yield [f"`{folder}/`", f"{np.isinf(scores).sum()} of {len(scores)}", f"{scores.min():.1f}"]


def main() -> None:
    with scratch():
        _pairs()
        table("JPEG and enlarged noise", "Images | Before | After | Gain | Least", _made_up())
        table("Clean images", "Images | Unchanged | Least PSNR from the input", _clean())
