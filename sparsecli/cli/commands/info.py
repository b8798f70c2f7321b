from collections.abc import Iterator
from functools import partial

import numpy as np

from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.console import escape_controls, format_value
from sparsecli.cli.contents import input_image
from sparsecli.cli.inputs import ARCHIVES, IMAGES
from sparsecli.cli.outputs import Target, text_product
from sparsecli.cli.report import json_line
from sparsecli.cli.tasks import Request
from sparsecli.imaging.pixels import usable
from sparsecli.io.archives import read_archive
from sparsecli.io.gaps import hidden_in
from sparsecli.io.image import Image, Page, in_bands
from sparsecli.io.metadata import ome
from sparsecli.io.metadata.voxels import voxel_size
from sparsecli.io.nodata import nodata_mask
from sparsecli.records.summaries import Facts, summary

_BARS, _CURVE_WIDTH = "▁▂▃▄▅▆▇█", 40
_CURVES = {"objective": "iterations", "held_out": "checks"}


@options.command("sparsecli info atoms.npz", "sparsecli info photos/ --json", stacks=True)
@options.as_json
def info(batch: Batch, as_json: bool) -> None:
    """Describe images, patches, dictionaries, models, codes and classifiers.

    A dictionary's coherence is the largest correlation of two atoms. An atom's usage is the share
    of patches that used it at the end of learning. --json writes a line for each input.
    """
    product = text_product(".json" if as_json else ".txt")
    batch.combine(_describe, partial(_text, as_json), product, batch.inputs((IMAGES | ARCHIVES,)))


def _describe(request: Request) -> Facts:
    if request.format == "npz":
        facts = summary(read_archive(request.data))
    else:
        facts = _describe_image(input_image(request, streamed=True))
    return {"input": request.source.name} | facts


def _bounds(page: Page) -> list[float]:
    """Return the least and the greatest value that is data, or nothing if none is."""
    known = usable(page.pixels)
    if (gaps := nodata_mask(page)) is not None:
        known &= ~gaps
    if (hidden := hidden_in(page)) is not None:
        known[hidden] = False
    values = page.pixels if known.all() else page.pixels[known]
    kind = float if values.dtype.kind == "f" else int
    return [kind(values.min()), kind(values.max())] if values.size else []


def _describe_image(image: Image) -> Facts:
    first = image.outlines[0]
    height, width, channels = first.pixels.shape
    bounds = [each for _, bands in in_bands(image.pages) for x in bands for each in _bounds(x)]
    facts = {"kind": "image", "format": image.format, "width": width, "height": height}
    facts |= {"channels": channels, "alpha": first.alpha is not None, "pages": len(image.pages)}
    if len(image.series) > 1:
        facts["series"] = len(image.series)
    # Of series that differ, this describes the first, as the size does.
    if len(image.pages) > 1 and (
        axes := image.series[0] if len(set(image.series)) > 1 else image.axes
    ):
        facts["axes"] = " ".join(f"{axis}={length}" for axis, length in axes)
    sides = "ZYX" if "Z" in facts.get("axes", "") else "YX"
    if voxel := voxel_size(first.metadata, sides) or voxel_size(first.metadata, "YX"):
        facts["voxel_size"] = voxel
    if any(names := ome.channel_names(first.metadata.description)):
        facts["channel_names"] = names
    facts |= {"dtype": first.pixels.dtype.name}
    low, high = min(bounds, default=None), max(bounds, default=None)
    facts |= {"min": low, "max": high, "metadata": sorted(map(str, first.metadata.kinds()))}
    if first.metadata.resolution:
        facts["resolution"] = first.metadata.resolution
    return facts


def _sparkline(objective: list[float], unit: str) -> str:
    """Return a learning curve as a line of bars between its first and last values."""
    parts = np.array_split(objective, min(len(objective), _CURVE_WIDTH))
    means = np.array([part.mean() for part in parts])
    heights = (means - means.min()) / (np.ptp(means) or 1) * (len(_BARS) - 1)
    bars = "".join(_BARS[round(height)] for height in heights)
    return f"{objective[0]:.4g} {bars} {objective[-1]:.4g} in {len(objective):,} {unit}"


def _paragraph(facts: Facts) -> str:
    lines = [escape_controls(facts.pop("input"))]
    for key, value in facts.items():
        text = _sparkline(value, _CURVES[key]) if key in _CURVES else format_value(value)
        if key == "patch_shape":
            text = text.replace(", ", "x")
        lines.append(f"  {key.removeprefix('n_').replace('_', ' '):<19}{text}")
    return "\n".join(lines) + "\n"


def _text(as_json: bool, files: Iterator[Facts], _: Target) -> str:
    return "".join(map(json_line, files)) if as_json else "\n".join(map(_paragraph, files))
