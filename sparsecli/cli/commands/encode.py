from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import sparsecli
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import (
    holds_patches,
    input_image,
    load_arrays,
    load_dictionary,
    rasters_of,
    read_patches,
)
from sparsecli.cli.inputs import ARCHIVES, IMAGES
from sparsecli.cli.masks import CodingMask
from sparsecli.cli.outputs import NPZ_FILE
from sparsecli.cli.tasks import MAIN, Files, Request, notes
from sparsecli.io.archives import write_archive
from sparsecli.io.conversions import as_shown
from sparsecli.io.stacks import stack_planes
from sparsecli.io.wrapping import pack_wrapping
from sparsecli.patches.cutting import has_depth
from sparsecli.runtime.options import given
from sparsecli.solvers import SOLVERS


@options.command(
    "sparsecli encode photo.png -d atoms.npz --nonzeros 5 -o codes.npz",
    "sparsecli encode patches.npz -d atoms.npz --solver fista --lambda 0.1 -o codes.npz",
    "sparsecli encode patches.npz -d atoms.npz --groups 4 --lambda auto -o codes.npz",
    stacks=True,
)
@options.file("-d", "--dictionary", help="The atoms to code with.", required=True)
@options.coding_options(SOLVERS)
@options.number("max_error", "Stop when a preprocessed patch's residual has this norm.")
@options.number("iterations", "The most steps of an iterative solver.", int)
@options.number("tol", "When an iterative solver has converged. 0 runs all --iterations.")
@options.number("stride", "Pixels between an image's patches. Default: half a patch.", int)
@options.dtype
def encode(
    batch: Batch, dictionary: str, stride: int | None, mask: str | None, **chosen: Any
) -> None:
    """Find sparse codes for patches or images. With no options, as the dictionary was learned."""

    def dry_run(loaded: Any) -> Any:
        # What has a row for each patch is tried on those.
        tried = dict(chosen)
        if mask:
            tried["mask"] = np.zeros(loaded.atoms.shape[1])
        if np.ndim(chosen.get("weights", 0)) == 2:
            tried["weights"] = chosen["weights"][:1]
        sparsecli.encode(np.empty((0, loaded.atoms.shape[1])), loaded, **tried)
        return loaded

    chosen, masks = load_arrays(batch, given(**chosen)), CodingMask.load(batch, mask)
    chosen |= given(dictionary=load_dictionary(batch, dictionary, dry_run), stride=stride)
    batch.each(partial(_encode, chosen, masks), NPZ_FILE, batch.inputs((IMAGES, ARCHIVES)))


def _encode(chosen: dict[str, Any], mask: CodingMask, request: Request) -> Files:
    if holds_patches(request):
        missing = mask.for_patches(request)
        codes = sparsecli.encode(read_patches(request, missing), **chosen, mask=missing)
    else:
        image = input_image(request)
        image = replace(image, pages=list(map(as_shown, image.pages)))
        cubes = has_depth(chosen["dictionary"].patch_shape)
        rasters: Any = rasters_of(image, cubes, mask.for_image(image, request))
        codes = replace(sparsecli.encode(rasters, **chosen), extras=pack_wrapping(image))
        if cubes:
            array, axes = stack_planes([page.pixels for page in image.pages], image)
            codes = replace(codes, options={**codes.options, "axes": axes, "shape": array.shape})
    nonzeros = codes.matrix.nnz / max(codes.matrix.shape[0], 1)
    notes().found(mean_nonzeros=nonzeros, mean_squared_error=codes.error)
    return {MAIN: write_archive(codes)}
