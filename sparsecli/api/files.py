import os
from pathlib import Path
from typing import Any

from sparsecli.errors import SparsecliError, verbatim
from sparsecli.io.archives import read_data, write_archive
from sparsecli.io.disk import read_file, write_file
from sparsecli.records.kinds import Classifier, Codes, Dictionary, Model, Patches
from sparsecli.records.validation import validate


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save` or a command wrote, in this or any earlier release.

    Parameters
    ----------
    path : str or path
        An `.npz` file of ours, or an `.npy` array. Nothing in it is ever unpickled.

    Returns
    -------
    Patches, Dictionary, Model, Codes, Classifier or array
        Whichever the file holds.

    Examples
    --------
    >>> np.savez("atoms.npz", atoms=np.eye(4))
    >>> sparsecli.load("atoms.npz").atoms.shape
    (4, 4)
    """
    try:
        return read_data(read_file(Path(path)))
    except SparsecliError as error:
        raise SparsecliError(f"{verbatim(path)}: {error.message}") from error


def save(
    path: str | os.PathLike[str], item: Patches | Dictionary | Model | Codes | Classifier
) -> None:
    """Write an `.npz` file, whole or not at all. The same content gives the same bytes.

    Parameters
    ----------
    path : str or path
        Exactly this name is written, and replaced if it exists.
    item : Patches, Dictionary, Model, Codes or Classifier

    Examples
    --------
    >>> sparsecli.save("patches.npz", sparsecli.extract(np.zeros((9, 9))))
    >>> np.load("patches.npz")["patches"].shape
    (4, 64)
    """
    if not isinstance(item, Patches | Dictionary | Model | Codes | Classifier):
        raise SparsecliError(
            f"save takes Patches, a Dictionary, a Model, Codes or a Classifier, "
            f"not {type(item).__name__}"
        )
    write_file(Path(path), write_archive(validate(item)))
