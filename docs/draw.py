"""Lays out the pictures of the demo and the manual. The Makefile runs it."""

import csv
from pathlib import Path

import click
from PIL import Image, ImageDraw, ImageFont

GAP, CAPTION = 8, 26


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
def row(output: str, words: tuple[str, ...]) -> None:
    """WORDS are a caption and a file for each panel."""
    panels = list(zip(words[::2], map(Image.open, words[1::2]), strict=True))
    captioned(panels).save(output, optimize=True)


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


draw()
