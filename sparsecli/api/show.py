import numpy as np
from numpy.typing import NDArray

from sparsecli.coding import mosaics
from sparsecli.errors import SparsecliError, require_at_least
from sparsecli.patches.dictionaries import as_dictionary
from sparsecli.records.kinds import Dictionary, Layout, Model, Patches, shared_fields
from sparsecli.records.validation import validate


def show(
    item: Dictionary | Model | Patches | NDArray,
    *,
    zoom: int | None = None,
    sort: bool = False,
    count: int | None = None,
) -> NDArray[np.uint8]:
    """Draw atoms, or an even sample of patches, as a mosaic.

    Raw patches keep their colours. Atoms and preprocessed patches are each stretched around
    mid-grey. A cube is a strip of its planes. Without `sort` or `count`, atoms are laid out in the
    groups, the tree or the grid that they were learned with.

    Parameters
    ----------
    item : Dictionary, Model, Patches, or (n_atoms, n_features) array
    zoom : int, optional
        Pixels for each of an atom's. The default makes the picture about 800 wide.
    sort : bool
        Put the most used atoms, or the patches of most contrast, first.
    count : int, optional
        How many to draw. The default is all atoms, or 1024 patches.

    Returns
    -------
    (height, width) or (height, width, 3) array of uint8

    Examples
    --------
    >>> sparsecli.show(np.eye(16), zoom=1).shape
    (21, 21)
    """
    require_at_least(1, zoom=zoom, count=count)
    if isinstance(item, Model):
        item = Dictionary(item.atoms, **shared_fields(item, Layout))
    if isinstance(item, Layout) and not isinstance(item, Dictionary | Patches):
        raise SparsecliError(f"a dictionary or patches are wanted, not {item.kind}")
    if isinstance(item, Patches):
        return mosaics.draw_patches(validate(item), zoom, sort, count)
    return mosaics.draw_atoms(as_dictionary(item, dtype=None), zoom, sort, count)
