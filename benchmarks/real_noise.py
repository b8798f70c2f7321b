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
from benchmarks.measuring import Timed, duration, race, run, scratch, table

Images = list[NDArray]
Row = list[object]
# bm3d's σ is chosen among these, on a corner of each image, since it is slow.
SIGMAS, CORNER = (5, 7, 10, 14, 20, 28, 40, 56), np.s_[192:320, 192:320]
BLURS = np.arange(0.5, 4.1, 0.25)


def _ours(options: str = "--format png") -> Timed:
    line = f"denoise in --out-dir out --force -q {options}"
    [(seconds, _)] = race(lambda: run(line))
    return Timed(seconds, take_folder("out"))


def _copy(paths: Iterator[Path]) -> None:
    write_folder("in", [])
    for path in paths:
        shutil.copy(path, "in")


def _bm3d(image: NDArray, sigma: float) -> NDArray:
    return (bm3d.bm3d_rgb if image.ndim == 3 else bm3d.bm3d)(np.float32(image), sigma)


def _best_bm3d(shots: Images, truths: Images) -> tuple[float, Timed]:
    """Its score has one peak, so the search stops once that is passed."""
    best, chosen = -np.inf, SIGMAS[0]
    for sigma in SIGMAS:
        score = psnrs([_bm3d(x[CORNER], sigma) for x in shots], [x[CORNER] for x in truths]).mean()
        if score < best:
            break
        best, chosen = score, sigma
    return chosen, race(lambda: [_bm3d(shot, chosen) for shot in shots])[0]


def _best_blur(frame: NDArray, truth: NDArray) -> float:
    return psnrs([gaussian_filter(np.float32(frame), x) for x in BLURS], [truth] * len(BLURS)).max()


def _quarters_off(frame: NDArray, clean: NDArray, truth: NDArray) -> float:
    """The truth is blurred, since it holds a fiftieth of the frame's own noise."""
    scene = gaussian_filter(np.float32(truth), 4)
    quarters = (scene <= np.quantile(scene, 0.25), scene >= np.quantile(scene, 0.75))
    return max(abs(clean[each].mean() / frame[each].mean() - 1) for each in quarters)


def _gains(gains: NDArray) -> Row:
    return [f"{gains.mean():+.2f}", f"{gains.min():+.2f}"]


def _pairs(peer: bool) -> Iterator[Row]:
    for folder, shot, mean, options in [
        ("camera-jpeg", "*_real.JPG", "*_mean.JPG", "--format png"),
        ("camera-noise", "*_real.png", "*_mean.png", ""),
        ("microscope", "*_1.png", "*_mean.png", "--depth float --format npy"),
    ]:
        _copy((DATA / folder).glob(shot))
        shots, truths, ours = images(folder, shot), images(folder, mean), _ours(options)
        before, results = psnrs(shots, truths), {"`denoise`": ours}
        if peer:
            sigma, theirs = _best_bm3d(shots, truths)
            results[f"`bm3d`, σ {sigma}"] = theirs
        for name, (seconds, found) in results.items():
            after = psnrs(found, truths)
            yield [
                f"`{folder}/`",
                name,
                f"{after.mean():.2f}",
                *_gains(after - before),
                duration(seconds),
            ]
        if folder == "microscope":
            blurs = np.array(list(map(_best_blur, shots, truths)))
            yield [
                f"`{folder}/`",
                "the best blur",
                f"{blurs.mean():.2f}",
                *_gains(blurs - before),
                "",
            ]
            over = " on average, and at worst ".join(_gains(psnrs(ours.result, truths) - blurs))
            off = max(map(_quarters_off, shots, ours.result, truths))
            yield [
                "",
                f"Over the best blur: {over}. Quarters' means are within {off:.1%}",
                *[""] * 4,
            ]


def _row(name: str, spoilt: Images, truths: Images) -> Row:
    before, after = (psnrs(each, truths) for each in (spoilt, _ours().result))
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
        run("denoise in --out-dir out --force -q")
        scores = psnrs(take_folder("out"), truths)
        yield [f"`{folder}/`", f"{np.isinf(scores).sum()} of {len(scores)}", f"{scores.min():.1f}"]


def main(peer: bool = True) -> None:
    with scratch():
        table("Real pairs", "Images | Method | PSNR | Mean gain | Least gain | Time", _pairs(peer))
        table("JPEG and enlarged noise", "Images | Before | After | Gain | Least", _made_up())
        table("Clean images", "Images | Unchanged | Least PSNR from the input", _clean())
