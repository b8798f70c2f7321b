from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
from sparsecli.cli.outputs import IMAGE, NPZ_FILE, Target
from sparsecli.cli.tasks import MAIN, Files, Request, notes
from sparsecli.imaging.axes import joined, split
from sparsecli.io.archives import write_archive
from sparsecli.io.conversions import as_shown, to_depth
from sparsecli.io.disk import Contents
from sparsecli.io.formats.base import get_format
from sparsecli.io.image import Image, Page
from sparsecli.io.images import write_image
from sparsecli.io.metadata.changes import remove_units
from sparsecli.io.metadata.record import Kind
from sparsecli.io.stacks import stack_planes
from sparsecli.io.storage import Storage, TiffStorage
from sparsecli.io.wrapping import pack_wrapping
from sparsecli.patches.cutting import has_depth
from sparsecli.patches.dictionaries import as_dictionary, for_images
from sparsecli.patches.rasters import Raster
from sparsecli.runtime.options import given
from sparsecli.solvers import SOLVERS

_ERROR_MAP = replace(IMAGE, suffix=".tif")


@options.command(
    "sparsecli encode photo.png -d atoms.npz --nonzeros 5 -o codes.npz",
    "sparsecli encode patches.npz -d atoms.npz --solver fista --lambda 0.1 -o codes.npz",
    "sparsecli encode patches.npz -d atoms.npz --groups 4 --lambda auto -o codes.npz",
    "sparsecli encode photo.png -d atoms.npz --convolutional --error-map map.tif -o codes.npz",
    stacks=True,
)
@options.file("-d", "--dictionary", help="The atoms to code with.", required=True)
@options.coding_options(SOLVERS)
@options.number("max_error", "Stop when a preprocessed patch's residual has this norm.")
@options.number("iterations", "The most steps of an iterative solver.", int)
@options.number("tol", "When an iterative solver has converged. 0 runs all --iterations.")
@options.number("stride", "Pixels between an image's patches. Default: half a patch.", int)
@options.switch("convolutional", "Code whole images, with the atoms as filters at every place.")
@options.highpass
@options.file("--error-map", help="Write how badly the surroundings of each pixel are coded.")
@options.dtype
def encode(
    batch: Batch,
    dictionary: str,
    stride: int | None,
    mask: str | None,
    highpass: bool | None,
    error_map: str | None,
    **chosen: Any,
) -> None:
    """Find sparse codes for patches or images. With no options, as the dictionary was learned."""

    def dry_run(loaded: Any) -> Any:
        if _codes_whole_images(loaded, chosen):
            suited = for_images(as_dictionary(loaded), loaded.channels)
            blank: Any = Raster(np.zeros((*np.asarray(suited.patch_shape), suited.channels)))
            sparsecli.encode(blank, loaded, **chosen, stride=stride)
            return loaded
        # What has a row for each patch is tried on those.
        tried = dict(chosen)
        if mask:
            tried["mask"] = np.zeros(loaded.atoms.shape[1])
        if np.ndim(chosen.get("weights", 0)) == 2:
            tried["weights"] = chosen["weights"][:1]
        sparsecli.encode(np.empty((0, loaded.atoms.shape[1])), loaded, **tried)
        return loaded

    chosen = load_arrays(batch, given(**chosen)) | {"highpass": highpass}
    masks = CodingMask.load(batch, mask)
    chosen |= given(dictionary=load_dictionary(batch, dictionary, dry_run), stride=stride)
    sides = {"error_map": (error_map, _ERROR_MAP)}
    inputs = batch.inputs((IMAGES, ARCHIVES), sides)
    batch.each(partial(_encode, chosen, masks), NPZ_FILE, inputs, sides)


def _codes_whole_images(dictionary: Any, chosen: dict[str, Any]) -> bool:
    return "convolutional" in chosen or dictionary.method == "convolutional"


def _encode(chosen: dict[str, Any], mask: CodingMask, request: Request) -> Files:
    files, target = Files(), request.targets.get("error_map")
    chosen = chosen | {"error_map": target is not None}
    needs_image = target is not None or _codes_whole_images(chosen["dictionary"], chosen)
    if holds_patches(request, needs_image):
        missing = mask.for_patches(request)
        codes = sparsecli.encode(read_patches(request, missing), **chosen, mask=missing)
    else:
        image = input_image(request)
        image = replace(image, pages=list(map(as_shown, image.pages)))
        cubes = has_depth(chosen["dictionary"].patch_shape)
        rasters: Any = rasters_of(image, cubes, mask.for_image(image, request))
        result = sparsecli.encode(rasters, **chosen)
        codes, maps = result if target else (result, None)
        codes = replace(codes, extras=pack_wrapping(image))
        if cubes:
            array, axes = stack_planes([page.pixels for page in image.pages], image)
            codes = replace(codes, options={**codes.options, "axes": axes, "shape": array.shape})
        if target:
            planes: list[Any] = maps if isinstance(maps, list) else [maps]
            if cubes:
                planes = split(joined(planes, axes[:-1], array.shape[:-1], cubes), axes[:-1])
            files["error_map"] = _write_error_map(planes, image, target)
    nonzeros = codes.matrix.nnz / max(codes.matrix.shape[0], 1)
    notes().found(mean_nonzeros=nonzeros, mean_squared_error=codes.error)
    return files | {MAIN: write_archive(codes)}


def _write_error_map(planes: list[NDArray], image: Image, target: Target) -> Contents:
    """Return floats where the format has them, else a picture in which the worst error is white."""
    format = target.format or "tiff"
    if get_format(format).types is None:
        pages = [_in_place_of(old, x, format) for old, x in zip(image.pages, planes, strict=True)]
    else:
        worst = max(float(plane.max()) for plane in planes) or 1.0
        pages = [to_depth(Page(np.atleast_3d(plane)), "8", worst) for plane in planes]
    return write_image(pages, format)


def _in_place_of(old: Page, plane: NDArray, format: str) -> Page:
    """Return a page of floats with the geometry of the old one, so that it lies on top of that."""
    kinds = [Kind.DESCRIPTION, Kind.RESOLUTION, *([Kind.TIFF_TAGS] if format == "tiff" else [])]
    plain = remove_units(old).metadata
    metadata = replace(plain.only(*kinds), header=plain.header_for(format))
    tiff = TiffStorage(
        shape_note=old.storage.tiff.shape_note, described_shape=old.storage.tiff.described_shape
    )
    storage = Storage(regrouping=old.storage.regrouping, tiff=tiff, npy=old.storage.npy)
    return Page(np.atleast_3d(plane), metadata=metadata, storage=storage)
