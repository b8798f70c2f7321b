from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import click
import numpy as np

from sparsecli.api.compare import compare_pages
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.console import escape_controls
from sparsecli.cli.contents import input_image, load_image
from sparsecli.cli.folders import Partners
from sparsecli.cli.inputs import STREAM, Input, blame_file, is_folder
from sparsecli.cli.outputs import PICTURE, Target, text_product
from sparsecli.cli.report import json_line
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request, notes
from sparsecli.cli.writing import Output, can_stream_to
from sparsecli.errors import MismatchError
from sparsecli.imaging import pictures
from sparsecli.imaging.quality import pool_scores
from sparsecli.imaging.sheets import draw_images
from sparsecli.io.conversions import as_shown, depth_changer, range_of, white_level
from sparsecli.io.image import Image, Page
from sparsecli.io.lazy import lazy_map
from sparsecli.io.metadata import imagej
from sparsecli.io.nodata import has_nodata, nodata_to_nan, with_nodata

Rows = list[dict[str, Any]]


@options.command(
    "sparsecli compare photo.png noisy.png -o both.png",
    "sparsecli compare photos/ clean/ --json",
    images=True,
    inputs="[IMAGE]...",
)
@click.argument("reference", type=options.FILE)
@options.as_json
def compare(batch: Batch, reference: str, as_json: bool) -> None:
    """Measure the PSNR and SSIM of images against a reference. Folders are matched by stem.

    -o or --out-dir draws each pair side by side.
    """
    settings, original, rows = batch.settings, None, Rows()
    if is_folder(reference):
        batch.partners = Partners(reference, "reference", settings.recursive)
    else:
        original = batch.open(reference, partial(load_image, axes=settings.axes))
    inputs, picture = batch.inputs(), PICTURE if settings.output or settings.out_dir else None

    def keep(source: Input, scores: dict[str, Any]) -> None:
        rows.append({"input": source.name, **scores})

    batch.each(partial(_compare, settings, original), picture, inputs, on_done=keep)
    many = batch.total > 1 or is_folder(settings.names[0]) or not isinstance(inputs, list)
    if batch.partners and many and (unused := len(batch.partners.files) - batch.total) > 0:
        batch.console.warn(f"{reference}: {unused} of its images have nothing to compare with")
    if rows:
        text = (_json if as_json else _table)(rows, many)
        if settings.output == STREAM:
            click.echo(text, err=True, nl=False)
        else:
            Target.at(STREAM, text_product(".txt"), None).write(text)


def _compare(settings: Settings, original: Image | None, request: Request) -> Files:
    target = request.targets.get(MAIN)
    # A picture that names no format is a PNG.
    streamed = target is None or (target.format is not None and can_stream_to(target))
    image = input_image(request, streamed)
    if request.partner:
        with blame_file(request.partner.source):
            original = load_image(request.partner, settings.axes)
    assert original is not None
    original = with_nodata(original, settings.nodata)
    if len(image.pages) != len(original.pages):
        raise MismatchError(
            f"the image has {len(image.pages)} pages, but the reference {len(original.pages)}"
        )
    if scaled := [x for x in (original.outlines[0], image.outlines[0]) if x.storage.scaling]:
        settings = replace(settings, data_range=range_of(scaled[0], settings.data_range))
    whole = [x for x in (original.outlines[0], image.outlines[0]) if x.pixels.dtype.kind != "f"]
    if len(whole) == 1:
        settings = replace(settings, data_range=settings.data_range or white_level(whole[0]))
        original, image = _as_measured(original), _as_measured(image)
    picture = target and Output(target, target.format or "png", image)
    scores, sizes = [], []
    for old, new in zip(original.pages, image.pages, strict=True):
        scores.append(compare_pages(old, new, settings.data_range))
        sizes.append(old.pixels.size)
        if picture:
            picture.add(_side_by_side((as_shown(old), as_shown(new)), settings))
        notes().progress(len(scores), len(image.pages))
    notes().found(**pool_scores(scores, sizes)._asdict())
    return {MAIN: picture.finish()} if picture else {}


def _as_measured(image: Image) -> Image:
    """Return it in the values that a copy in floats would have, if ImageJ calibrates them."""
    first = image.outlines[0]
    if first.pixels.dtype.kind == "f" or not imagej.calibration(first.metadata.description):
        return image
    change = depth_changer(first, "float")
    return replace(image, pages=lazy_map(lambda page: change(page, None), image.pages))


def _side_by_side(pair: tuple[Page, Page], settings: Settings) -> Page:
    """Return a picture of both pages, on the scale of the first that has a range."""
    whites = [None if page.pixels.dtype.kind == "f" else white_level(page) for page in pair]
    white = whites[0] or whites[1]
    images = [nodata_to_nan(page) if has_nodata(page) else page.pixels for page in pair]
    if white and whites[1] not in (None, white):
        images[1] = images[1] * np.float32(white / (whites[1] or white))
    return Page(pictures.side_by_side(draw_images(images, settings.data_range or white)))


def _means(rows: Rows) -> dict[str, Any]:
    return {key: fmean(row[key] for row in rows) for key in ("psnr", "ssim")}


def _json(rows: Rows, many: bool) -> str:
    return json_line(_means(rows) | {"images": rows} if many else _means(rows))


def _table(rows: Rows, many: bool) -> str:
    rows = [*rows, _means(rows) | {"input": "mean"}] if many else [rows[0] | {"input": ""}]
    lines = (
        f"PSNR {row['psnr']:.2f} dB  SSIM {row['ssim']:.4f}  {escape_controls(row['input'])}"
        for row in rows
    )
    return "".join(f"{line.rstrip()}\n" for line in lines)
