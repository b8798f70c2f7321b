"""Lays out the pictures of the demo and the manual. The Makefile runs it."""

import csv
import re
from functools import partial
from pathlib import Path

import click
import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFont

GAP, CAPTION = 8, 26
FRAMES, SIDE, PHOTONS = 32, 224, 12


def captioned(panels: list[tuple[str, Image.Image]], height: int = 0) -> Image.Image:
    """In a row, enlarged by bicubic interpolation to one height."""
    height = height or max(image.height for _, image in panels)
    widths = [image.width * height // image.height for _, image in panels]
    sheet = Image.new("RGB", (sum(widths) + GAP * (len(panels) - 1), height + CAPTION), "white")
    pen, font, left = ImageDraw.Draw(sheet), ImageFont.load_default(16), 0
    for (caption, image), width in zip(panels, widths, strict=True):
        sheet.paste(image.resize((width, height), Image.Resampling.BICUBIC), (left, 0))
        pen.text((left + width / 2, height + CAPTION / 2), caption, "black", font, "mm")
        left += width + GAP
    return sheet


@click.group()
def draw() -> None:
    pass


@draw.command()
@click.argument("output")
@click.argument("words", nargs=-1)
@click.option("--height", default=0)
def row(output: str, words: tuple[str, ...], height: int) -> None:
    """WORDS are a caption and a file for each panel."""
    panels = list(zip(words[::2], map(Image.open, words[1::2]), strict=True))
    captioned(panels, height).save(output, optimize=True)


@draw.command()
@click.argument("output")
@click.argument("words", nargs=-1)
@click.option("--box", nargs=4, type=int, required=True, help="Left, top, right and bottom.")
def zoomed(output: str, words: tuple[str, ...], box: tuple[int, int, int, int]) -> None:
    """As row, but of a part, with each pixel doubled."""
    parts = (Image.open(name).crop(box) for name in words[1::2])
    doubled = (x.resize((2 * x.width, 2 * x.height), Image.Resampling.NEAREST) for x in parts)
    captioned(list(zip(words[::2], doubled, strict=True))).save(output, optimize=True)


@draw.command()
@click.argument("output")
@click.argument("table", type=Path)
def labelled(output: str, table: Path) -> None:
    """Each image in the output of classify predict, over its label."""
    rows = csv.DictReader(table.read_text().splitlines())
    panels = [(f"{x['label']} {float(x['score']):.0%}", Image.open(x["path"])) for x in rows]
    captioned(panels, 128).save(output, optimize=True)


@draw.command()
@click.argument("output")
@click.argument("photo")
def holes(output: str, photo: str) -> None:
    """Paint green squares of 4 to 64 pixels over a colour photograph."""
    pen = ImageDraw.Draw(image := Image.open(photo))
    for side, left, top in (
        (4, 96, 96),
        (8, 120, 122),
        (16, 184, 232),
        (32, 226, 104),
        (64, 30, 170),
    ):
        pen.rectangle((left, top, left + side - 1, top + side - 1), "#00ff00")
    image.save(output)


@draw.command()
@click.argument("photo")
@click.argument("light")
@click.argument("counts")
def movie(photo: str, light: str, counts: str) -> None:
    """Simulate a dim time-lapse in which a photograph's stain glows, drifts and bleaches."""
    stain = 255 - np.float32(Image.open(photo).convert("L"))
    glow = PHOTONS * (stain / stain.max()) ** 1.5
    rates = np.stack([glow[:SIDE, at // 2 :][:, :SIDE] * 0.99**at for at in range(FRAMES)])
    photons = np.random.default_rng(0).poisson(rates).astype(np.uint16)
    for name, stack in ((light, rates), (counts, photons)):
        tifffile.imwrite(name, stack, imagej=True, metadata={"axes": "TYX"})


@draw.command()
@click.argument("output")
@click.argument("words", nargs=-1)
def frames(output: str, words: tuple[str, ...]) -> None:
    """Each movie's middle frame, over its middle row in time. WORDS are captions and files."""

    def panel(name: str) -> Image.Image:
        stack = np.clip(tifffile.imread(name) * (255 / (0.7 * PHOTONS)), 0, 255)
        parts = stack[FRAMES // 2], np.full((GAP, SIDE), 255), stack[:, SIDE // 2].repeat(2, 0)
        return Image.fromarray(np.vstack(parts).round().astype(np.uint8))

    panels = list(zip(words[::2], map(panel, words[1::2]), strict=True))
    captioned(panels).convert("L").save(output, optimize=True)


@draw.command()
@click.argument("output")
@click.argument("page", type=Path)
def path(output: str, page: Path) -> None:
    """Plot the `lams` and `weights` that a page's Python example makes."""
    exec(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[0], found := {})
    lams, weights = found["lams"], found["weights"]
    # Twice the size, since Pillow draws no smooth lines.
    sheet = Image.new("RGB", (1400, 760), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(30)
    across = partial(np.interp, xp=(0, lams[0]), fp=(1370, 90))
    down = partial(np.interp, xp=(weights.min(), weights.max()), fp=(650, 20))
    colours = ["#d55e00", "#0072b2", "#009e73", *["#999999"] * weights.shape[1]]
    for line, colour in reversed(list(zip(weights.T, colours, strict=False))):
        pen.line(np.column_stack([across(lams), down(line)]).ravel().tolist(), colour, 4)
    for lam in range(int(lams[0]) + 1):
        pen.text((across(lam), 685), str(lam), "black", font, "mm")
    for weight in range(int(weights.min()), int(weights.max()) + 1):
        pen.text((70, down(weight)), str(weight), "black", font, "rm")
    pen.text((730, 730), "weights, as lambda falls", "black", font, "mm")
    sheet.reduce(2).save(output, optimize=True)


draw()
