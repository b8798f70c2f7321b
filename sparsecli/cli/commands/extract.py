from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import sparsecli
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import input_image, patch_sources, wants_cubes, write_patches
from sparsecli.cli.outputs import PATCHES, Target
from sparsecli.cli.tasks import Request
from sparsecli.io.overviews import without_overviews
from sparsecli.patches.rasters import Raster
from sparsecli.runtime.options import given


@options.command(
    "sparsecli extract photos/ --patch-size 12 --count 50000 -o patches.npz", stacks=True
)
@options.patch_options
@options.patch_count
def extract(batch: Batch, **chosen: Any) -> None:
    """Cut a uniform sample of patches from any number of images.

    A --patch-size with a depth, such as 4x8x8, cuts cubes from files of several pages.
    """
    chosen = given(**chosen, seed=batch.settings.seed)
    batch.combine(
        partial(_read_sources, chosen), partial(_extract, chosen), PATCHES, batch.inputs()
    )


def _read_sources(chosen: dict[str, Any], request: Request) -> Sequence[Raster]:
    image = input_image(request, streamed=not wants_cubes(chosen))
    return patch_sources(without_overviews(image), chosen)


def _extract(chosen: dict[str, Any], files: Iterator[Sequence[Raster]], target: Target) -> bytes:
    sources = chain.from_iterable(files)
    return write_patches(sparsecli.extract(sources, **chosen), target)
