"""Clean (channels, side, side) planes from 0 to 1: photographs, specimens, print and graphics."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sparsecli.imaging.resampling import resize
from sparsecli.imaging.windows import detailed_window, log_uniform
from sparsecli.noise.simulation.shot import blur
from sparsecli.records.kinds import Matrix

_LETTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 12)


def photograph(
    images: list[Matrix], side: int, rng: np.random.Generator, zoom: float = 1
) -> Matrix:
    window = detailed_window(images, max(2, round(side / zoom)), rng).astype(np.float32)
    return (window if window.shape[1] == side else resize(window, side, side)).clip(0, 1)


def _clouds(side: int, cells: int, rng: np.random.Generator, channels: int = 1) -> Matrix:
    return resize(rng.standard_normal((channels, cells, cells), np.float32), side, side)


def _spots(side: int, rng: np.random.Generator) -> Matrix:
    """Return beads, stars or nuclei."""
    points, count = np.zeros((1, side, side), np.float32), int(log_uniform(rng, 3, 300))
    points[0, *rng.integers(side, size=(2, count))] = rng.lognormal(0, 0.6, count)
    spots = blur(points, float(log_uniform(rng, 0.9, 60 / np.sqrt(count))))
    return np.tanh(spots / spots.max() * log_uniform(rng, 0.5, 6))


def glare(side: int, rng: np.random.Generator) -> Matrix:
    """Return a few stars or lamps that are up to hundreds of times as bright as white."""
    points, count = np.zeros((1, side, side), np.float32), int(log_uniform(rng, 1, 40))
    points[0, *rng.integers(side, size=(2, count))] = rng.lognormal(0, 1.2, count)
    lights = blur(points, float(log_uniform(rng, 0.7, 5)))
    lights = np.minimum(lights / lights.max() * log_uniform(rng, 0.3, 30), 1)
    return lights * log_uniform(rng, 2, 600)


def _mottle(side: int, rng: np.random.Generator) -> Matrix:
    """Return grain at every scale, with a σ of 1, and often drawn out into fibres."""
    down, across = np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)
    angle, stretch = rng.uniform(0, np.pi), log_uniform(rng, 1, 10) if rng.random() < 0.5 else 1
    along = stretch * (down * np.sin(angle) + across * np.cos(angle))
    frequency = np.hypot(along, down * np.cos(angle) - across * np.sin(angle))
    response = (frequency + log_uniform(rng, 0.01, 0.08)) ** -rng.uniform(0.9, 1.8)
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((side, side))) * response, (side, side))
    return ((field - field.mean()) / field.std()).astype(np.float32)


def layers(side: int, rng: np.random.Generator) -> Matrix:
    """Return wavy strata under an empty space, as in a section through skin or a retina."""
    rows = np.arange(side)[:, None] + _clouds(side, 3, rng)[0, :1] * log_uniform(rng, 2, 25)
    rows = rows + _clouds(side, 6, rng)[0] * log_uniform(rng, 0.3, 3)
    depths = np.cumsum(log_uniform(rng, 2, 40, 24)) + rng.uniform(-side, side / 2)
    scene = np.interp(rows, depths, np.append(0, rng.random(23) ** 2))[None]
    scene = scene * np.exp(_mottle(side, rng) * log_uniform(rng, 0.02, 0.3))
    return (scene if rng.random() < 0.7 else scene.swapaxes(1, 2)).astype(np.float32)


def specimen(images: list[Matrix], side: int, rng: np.random.Generator) -> Matrix:
    """Return a plane as a microscope sees it: soft, and mostly bright things on a dark ground."""
    scene = photograph(images, side, rng, float(log_uniform(rng, 0.6, 2.5)))[:1]
    choice = rng.random()
    if choice < 0.3:  # Edges pass for membranes and fibres.
        edges = np.hypot(*np.gradient(blur(scene[0], rng.uniform(0.6, 1.5))))
        scene = edges[None] / (edges.max() or 1) + rng.uniform(0, 0.3) * scene
    elif choice < 0.5:
        scene = _spots(side, rng) * (1 - rng.uniform(0, 0.8) * scene)
    else:
        scene = (scene if rng.random() < 0.7 else 1 - scene) ** rng.uniform(1, 3)
    if rng.random() < 0.4:
        outline = _clouds(side, int(rng.integers(3, 10)), rng) - rng.uniform(-0.5, 1)
        scene = scene * np.clip(outline * log_uniform(rng, 2, 30), 0, 1)
    if rng.random() < 0.85:  # Little that lives is smooth.
        grain = (_mottle(side, rng) + _mottle(side, rng)) * log_uniform(rng, 0.05, 0.4)
        scene = (scene + rng.random() ** 2 * scene.mean()) * np.exp(grain)
    scene = blur(scene, float(log_uniform(rng, 0.35, 2.2))) + rng.random() ** 2 * blur(scene, 5)
    return scene / np.float32(max(np.percentile(scene, 99.8), scene.max() / 3) or 1)


def _pebbles(side: int, rng: np.random.Generator) -> Matrix:
    """Return small things that lie on one another, such as gravel, seeds or blades of grass."""
    pen = ImageDraw.Draw(page := Image.new("L", (2 * side, 2 * side), 60))
    least, stretch = log_uniform(rng, 2, 10), log_uniform(rng, 1, 10)
    count = int(min(8 * side**2 / (least**2 * stretch), 2500))
    sizes = least / np.sqrt(rng.uniform(0.03, 1, count))
    starts, angles = (
        rng.uniform(0, 2 * side, (count, 2)),
        rng.normal(0, log_uniform(rng, 0.2, 4), count),
    )
    ends = starts + (stretch * sizes * np.array([np.sin(angles), np.cos(angles)])).T
    for line, size in zip(np.hstack([starts, ends]).tolist(), sizes, strict=True):
        pen.line(line, int(rng.integers(256)), round(size))
    return np.asarray(page.reduce(2), np.float32) / 255 - 0.5


def surface(channels: int, side: int, rng: np.random.Generator) -> Matrix:
    """Return a fine, random texture that is lit from one side."""
    heights = _mottle(side, rng) * log_uniform(rng, 0.03, 0.3)
    if rng.random() < 0.6:
        heights = heights + _pebbles(side, rng)
    slopes = np.gradient(blur(heights, rng.uniform(0.3, 0.8)), axis=int(rng.integers(2)))
    shade = blur(np.exp(heights + rng.uniform(0, 3) * slopes), rng.uniform(0.1, 0.7))
    hues = np.stack([_mottle(side, rng) for _ in range(channels)]) * log_uniform(rng, 0.005, 0.1)
    tints = rng.uniform(0.3, 0.6, (channels, 1, 1))
    return (tints * shade ** rng.uniform(0.3, 1.2) * (1 + hues)).clip(0, 1).astype(np.float32)


def _print(side: int, rng: np.random.Generator) -> Image.Image:
    page, size = Image.new("L", (side, side)), int(log_uniform(rng, 7, 24))
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(size)
    pen.fontmode = "L" if rng.random() < 0.8 else "1"
    for top in range(-3, side, round(size * rng.uniform(0.9, 1.6))):
        pen.text((-2, top), "".join(rng.choice(_LETTERS, 3 * side // size)), 255, font)
    return page


def _lines(side: int, rng: np.random.Generator) -> Image.Image:
    pen = ImageDraw.Draw(page := Image.new("L", (side, side)))
    for _ in range(int(log_uniform(rng, 3, 200))):
        ends, ink = np.sort(rng.integers(side, size=(2, 2)), axis=0), int(rng.integers(256))
        draw = (pen.line, pen.rectangle, pen.ellipse)[rng.integers(3)]
        draw(ends.ravel().tolist(), ink)
    return page


def _screen(side: int, rng: np.random.Generator) -> Matrix:
    """Return stripes, weaves or halftone dots."""
    places = np.indices((side, side)).T
    waves = np.cos(places @ (rng.standard_normal((2, 2)) * log_uniform(rng, 0.2, 1.5)))
    pattern = waves[..., : rng.integers(1, 3)].mean(axis=-1) + rng.random() * _clouds(side, 4, rng)
    return np.clip(0.5 + pattern * log_uniform(rng, 0.3, 8), 0, 1)


def graphic(channels: int, side: int, rng: np.random.Generator) -> Matrix:
    choice = rng.random()
    if choice < 0.8:
        ink = np.asarray((_print if choice < 0.6 else _lines)(side, rng))[None] / 255
    else:
        ink = _screen(side, rng)
    ink = blur(ink, rng.uniform(0.3, 1)) if rng.random() < 0.3 else ink
    paper, colour = ground(channels, side, rng), rng.random((channels, 1, 1))
    if rng.random() < 0.5:
        paper, colour = np.ones_like(paper), np.zeros_like(colour)
    return (paper + ink * (colour - paper)).astype(np.float32)


def ground(channels: int, side: int, rng: np.random.Generator) -> Matrix:
    """Return one colour, or a smooth change of it."""
    change = _clouds(side, 2, rng, channels) * rng.choice([0, 0.03, 0.2])
    return np.clip(rng.random((channels, 1, 1)) + change, 0, 1, dtype=np.float32)
