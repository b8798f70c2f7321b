"""Made-up graphics: shapes, lines and letters in flat colours."""

import string

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from sparsecli.imaging.windows import log_uniform

SIDE, SHAPES, SUPERSAMPLING = 720, 260, 3
# Corners on this grid stay on whole pixels when the drawing is shrunk by 2, 3 or 4.
GRID = 12 * SUPERSAMPLING


def drawing(seed: int) -> NDArray:
    rng, side = np.random.default_rng(seed), SIDE * SUPERSAMPLING
    palette = [(0, 0, 0), (255, 255, 255), *map(tuple, rng.integers(256, size=(6, 3)).tolist())]
    canvas = Image.new("RGB", (side, side), palette[seed % len(palette)])
    pen = ImageDraw.Draw(canvas)
    for size in sorted(log_uniform(rng, side / 40, side / 2, SHAPES), reverse=True):
        colour, width = palette[rng.integers(len(palette))], int(log_uniform(rng, 4, 30))
        points = rng.uniform(0, side, 2) + rng.uniform(-size, size, (4, 2)) / 2
        box = np.concatenate([points.min(axis=0), points.max(axis=0)])
        style = {"fill": colour} if rng.random() < 0.6 else {"outline": colour, "width": width}
        match rng.integers(5):
            case 0:
                pen.rectangle((box // GRID * GRID + [1, 1, GRID, GRID] - 1).tolist(), colour)
            case 1:
                pen.ellipse(box.tolist(), **style)
            case 2:
                pen.polygon(points.ravel().tolist(), colour)
            case 3:
                pen.line(points.ravel().tolist(), colour, width)
            case _:
                word = "".join(rng.choice(list(string.ascii_letters + string.digits), 6))
                pen.text(points[0].tolist(), word, colour, font_size=min(float(size), 200))
    return np.asarray(canvas.reduce(SUPERSAMPLING))
