from contextlib import suppress
from functools import partial

import sparsecli
from sparsecli.api.common import float_type
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import load_dictionary, write_patches
from sparsecli.cli.imaging import at_depth, encode_image
from sparsecli.cli.inputs import ARCHIVES, Input
from sparsecli.cli.outputs import NPZ, Product
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.imaging.axes import split
from sparsecli.io.archives import read_data
from sparsecli.io.names import ARCHIVE, FORMATS, READABLE
from sparsecli.io.wrapping import source_format, wrap_pixels
from sparsecli.patches.cutting import has_depth
from sparsecli.patches.dictionaries import as_dictionary


def _suffix_for(settings: Settings, source: Input) -> str | None:
    """Return the suffix of the image that was coded, unless `--format` says otherwise."""
    with suppress(Exception):  # It is named as a failure when its turn comes.
        if not settings.format and source.size() and not source.is_standard:
            codes = read_data(source.read())
            if codes.options.get("from_images"):
                entry = READABLE[source_format(codes.extras)]
                return entry.written_as or entry.suffixes[0]
    return None if settings.format else ARCHIVE


@options.command(
    "sparsecli decode codes.npz -d atoms.npz -o approx.png",
    "sparsecli encode photo.png -d atoms.npz | sparsecli decode -d atoms.npz -o approx.png",
    images=True,
)
@options.file("-d", "--dictionary", help="The atoms that made the codes.", required=True)
@options.dtype
def decode(batch: Batch, dictionary: str, dtype: str | None) -> None:
    """Rebuild the image, or with -o FILE.npz the patches, and undo the preprocessing."""
    atoms = load_dictionary(batch, dictionary, partial(as_dictionary, dtype=float_type(dtype)))
    product = Product("patches or an image", (*FORMATS, NPZ), partial(_suffix_for, batch.settings))
    batch.each(partial(_decode, batch.settings, atoms, dtype), product, batch.inputs((ARCHIVES,)))


def _decode(
    settings: Settings, dictionary: sparsecli.Dictionary, dtype: str | None, request: Request
) -> Files:
    codes, target = read_data(request.data), request.targets[MAIN]
    bare = target.format == "npy" and not getattr(codes, "sources", None)
    as_image = None if target.format is None else target.format != NPZ and not bare
    result = sparsecli.decode(codes, dictionary, image=as_image, dtype=dtype)
    if not isinstance(codes, sparsecli.Codes):
        result = sparsecli.Patches(result)
    if isinstance(result, sparsecli.Patches):
        return {MAIN: write_patches(result, target)}
    axes, pages = codes.options.get("axes"), result if isinstance(result, list) else [result]
    if axes:
        pages = split(result, axes)
    elif has_depth(codes.patch_shape):
        pages = [plane for stack in pages for plane in stack]
    image = wrap_pixels(pages, codes.extras)
    return {MAIN: encode_image(at_depth(image, settings), target)}
