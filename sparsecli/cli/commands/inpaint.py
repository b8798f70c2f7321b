from dataclasses import replace
from functools import partial
from typing import Any

import click

from sparsecli.api.inpaint import Inpainting
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import load_dictionary
from sparsecli.cli.folders import Partners
from sparsecli.cli.imaging import Conversion
from sparsecli.cli.inputs import blame_file, is_folder
from sparsecli.cli.masks import MaskFile
from sparsecli.cli.outputs import IMAGE
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request, notes
from sparsecli.errors import OptionError
from sparsecli.io.image import Image
from sparsecli.restoration.inpainting.task import METHODS

# Compression smears a marker's colour by about this much.
_LOSSY_TOLERANCE = "15%"


@options.command(
    "sparsecli inpaint old.png --mask scratches.png -o fixed.png",
    "sparsecli inpaint old.png --mask scratches.png --method texture -o fixed.png",
    "sparsecli inpaint photos/ --hot-pixels --out-dir fixed/",
    images=True,
)
@options.file("--mask", help="Marked where to repair. A folder of masks is matched by stem.")
@options.switch("invert_mask", "The mask is dark where to repair.")
@click.option("--mask-color", metavar="'#rrggbb'", help="Repair the pixels of this colour.")
@click.option(
    "--color-tolerance",
    type=options.AMOUNT,
    metavar="S",
    help="How far off --mask-color may be, or like 10%. Default: 0, or 15% in a JPEG.",
)
@options.switch("mask_alpha", "Repair what was erased, and make it opaque.")
@options.switch("hot_pixels", "Repair stuck pixels, and the coloured dots that they make.")
@options.number("dilate", "Also repair this many pixels around the damage.", int)
@options.choice("method", METHODS, "Default: unrolled, or the method that suits -d.")
@options.file("-d", "--dictionary", help="A dictionary or an unrolled model of your own.")
def inpaint(batch: Batch, mask: str | None, dictionary: str | None, **chosen: Any) -> None:
    """Repair scratches, dust, text and gaps. NaN pixels are always repaired.

    With nothing else selected, so are no-data pixels.
    """
    check = partial(Inpainting.of, has_mask=mask is not None, seed=batch.settings.seed, **chosen)
    inpainting, drawn = load_dictionary(batch, dictionary, check), None
    is_default = not (chosen["method"] or dictionary)
    if mask is not None and is_folder(mask):
        batch.partners = Partners(mask, "mask", batch.settings.recursive)
    elif mask is not None:
        drawn = batch.open(mask, partial(MaskFile.read, axes=batch.settings.axes))
    batch.each(
        partial(_inpaint, batch.settings, inpainting, is_default, drawn), IMAGE, batch.inputs()
    )


def _inpaint(
    settings: Settings,
    inpainting: Inpainting,
    is_default: bool,
    drawn: MaskFile | None,
    request: Request,
) -> Files:
    conversion = Conversion.of(request, settings)
    image = conversion.image
    if request.partner:
        with blame_file(request.partner.source):
            drawn = MaskFile.read(request.partner, request.axes)
    if not inpainting.selects:
        _require_gaps(image)
    masks = drawn.for_pages(image.outlines) if drawn else None
    if image.is_compressed and inpainting.color_tolerance is None:
        inpainting = replace(inpainting, color_tolerance=_LOSSY_TOLERANCE)
    data = conversion.write(conversion.run(inpainting.job(masks)))
    if not notes().facts["repaired"]:
        notes().warn("nothing was selected for repair, so this is a copy")
    if inpainting.selects and is_default and notes().facts["wide_holes"]:
        notes().warn("a wide hole was filled smoothly; --method texture invents detail for it")
    return {MAIN: data}


def _require_gaps(image: Image) -> None:
    if not any(x.pixels.dtype.kind == "f" or x.metadata.nodata is not None for x in image.outlines):
        raise OptionError("say what to repair: --mask, --mask-color, --mask-alpha or --hot-pixels")
