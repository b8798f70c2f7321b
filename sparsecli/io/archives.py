"""Our `.npz` files: plain arrays and a JSON string, never a pickle."""

import json
from dataclasses import asdict
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError, explaining
from sparsecli.imaging.pixels import require_numbers
from sparsecli.io.formats.npy import read_array
from sparsecli.io.names import format_in
from sparsecli.patches.dictionaries import as_dictionary
from sparsecli.records.kinds import (
    Classifier,
    Codes,
    Dictionary,
    Layout,
    Model,
    Origin,
    Patches,
    Preprocessing,
    Source,
    shared_fields,
)
from sparsecli.records.validation import require, validate
from sparsecli.runtime.limits import check_size

# Version 2 added cubes, float64 and penalties, and 3 the U-Net. Older files are read as they are.
VERSION = 3
_KINDS: dict[str, Any] = {
    "patches": Patches,
    "codes": Codes,
    "dictionary": Dictionary,
    "classifier": Classifier,
}
_ARRAYS = {
    "patches": ("patches", "positions", "means", "norms"),
    "codes": ("positions", "means", "norms"),
    "dictionary": ("atoms", "objective", "usage", "held_out"),
    "classifier": ("atoms",),
}
_SCALARS = {"codes": ("dictionary_digest", "error"), "classifier": ("labels",)}
_WHITENING = ("whitening", "unwhitening")
_CSR = ("data", "indices", "indptr")
_EXTRA = "extra."
# A file holds a model as a dictionary: its weights are the extras, and these a checkpoint's state.
_STATE = "state."
_DEFLATE_RATIO = 1032

Arrays = dict[str, NDArray]


def _from_model(model: Model) -> Dictionary:
    state = {_STATE + name: array for name, array in model.training_state.items()}
    layout: dict[str, Any] = shared_fields(model, Layout) | {"extras": {**model.weights, **state}}
    return Dictionary(model.atoms, model.objective, **layout)


def _to_model(stored: Dictionary) -> Model:
    weights = {name: x for name, x in stored.extras.items() if not name.startswith(_STATE)}
    state = {
        name.removeprefix(_STATE): x for name, x in stored.extras.items() if name not in weights
    }
    layout: dict[str, Any] = shared_fields(stored, Layout) | {"extras": {}}
    return Model(stored.atoms, weights, stored.objective, state, **layout)


def write_archive(item: Layout) -> bytes:
    item = _from_model(item) if isinstance(item, Model) else item
    fitted = item.preprocessing
    meta: dict[str, Any] = {
        "kind": item.kind,
        "version": VERSION,
        "patch_shape": item.patch_shape,
        "color_space": item.color_space,
        "preprocessing": {
            key: value for key, value in vars(fitted).items() if key not in _WHITENING
        },
        "options": dict(item.options),
        **{name: getattr(item, name) for name in _SCALARS.get(item.kind, ())},
    }
    if isinstance(item, Origin):
        meta["sources"] = [asdict(source) for source in item.sources]
    arrays = {name: getattr(item, name) for name in _ARRAYS[item.kind]}
    arrays |= {name: getattr(fitted, name) for name in _WHITENING}
    arrays = {
        name: _stored_type(name, array) for name, array in arrays.items() if array is not None
    }
    arrays |= {
        _EXTRA + name: np.asarray(item.extras[name], order="C") for name in sorted(item.extras)
    }
    if isinstance(item, Codes):
        # The layout of `scipy.sparse.save_npz`.
        arrays |= {name: getattr(item.matrix, name) for name in _CSR}
        arrays |= {"format": b"csr", "shape": item.matrix.shape, "_is_array": True}
    text = json.dumps(meta, sort_keys=True, default=lambda number: number.item())
    buffer = BytesIO()
    np.savez(buffer, meta=text, **arrays)
    return buffer.getvalue()


def _stored_type(name: str, array: NDArray) -> NDArray:
    require(array.dtype.kind in "ui" or name != "positions", name)
    require_numbers(array)
    real = np.float64 if array.dtype == np.float64 else np.float32
    return np.asarray(array, np.int32 if name == "positions" else real, order="C")


def _read_arrays(data: bytes) -> Arrays:
    with ZipFile(BytesIO(data)) as archive:
        entries = archive.infolist()
        check_size(size=(size := sum(entry.file_size for entry in entries)))
        require(size <= _DEFLATE_RATIO * len(data), "sizes")
        arrays = {}
        for entry in entries:
            with archive.open(entry) as stream:
                arrays[entry.filename.removesuffix(".npy")] = read_array(stream, entry.file_size)
        return arrays


def _matrix(arrays: Arrays) -> Any:
    from scipy.sparse import csr_array

    require(arrays["format"].item() in (b"csr", "csr"), "format, which must be CSR")
    matrix = csr_array(tuple(arrays[name] for name in _CSR), shape=tuple(arrays["shape"]))
    matrix.check_format(full_check=True)
    return matrix


def _bare(arrays: Arrays) -> Layout:
    if "indptr" in arrays:
        return Codes(_matrix(arrays))
    if "atoms" in arrays and "patches" not in arrays:
        return as_dictionary(arrays["atoms"], dtype=None)
    if "patches" in arrays and "atoms" not in arrays:
        return Patches(_stored_type("patches", arrays["patches"]))
    raise SparsecliError("the archive is not one of ours, nor does it hold just patches or atoms")


def _read_item(arrays: Arrays) -> Layout:
    meta = json.loads(arrays["meta"].item())
    if meta["version"] > VERSION:
        raise SparsecliError(
            f"the file has format version {meta['version']}, and this sparsecli reads up to "
            f"{VERSION}; upgrade sparsecli"
        )
    kind = meta["kind"]
    fields: dict[str, Any] = {
        name: _stored_type(name, arrays[name]) for name in _ARRAYS[kind] if name in arrays
    }
    fields |= {name: meta[name] for name in _SCALARS.get(kind, ())}
    if kind == "codes":
        fields["matrix"], fields["error"] = _matrix(arrays), float(fields["error"])
    if kind == "classifier":
        fields["labels"] = tuple(map(str, fields["labels"]))
    if "sources" in meta:
        fields["sources"] = tuple(
            Source(tuple(map(int, each["shape"])), each["dtype"]) for each in meta["sources"]
        )
    fitted = meta["preprocessing"] | {
        name: _stored_type(name, arrays[name]) for name in _WHITENING if name in arrays
    }
    return _KINDS[kind](
        **fields,
        patch_shape=None if meta["patch_shape"] is None else tuple(meta["patch_shape"]),
        color_space=meta["color_space"],
        preprocessing=Preprocessing(**fitted | {"steps": tuple(fitted["steps"])}),
        options=dict(meta["options"]),
        extras={
            name.removeprefix(_EXTRA): arrays[name] for name in arrays if name.startswith(_EXTRA)
        },
    )


def read_archive(data: bytes) -> Layout:
    with explaining("the .npz file is truncated or damaged"):
        arrays = _read_arrays(data)
        item = validate(_read_item(arrays) if "meta" in arrays else _bare(arrays))
        if isinstance(item, Dictionary) and item.method in ("unrolled", "coupled"):
            return validate(_to_model(item))
        return item


def read_data(data: bytes) -> Any:
    """Return one of our files, or a bare array."""
    found = format_in(data)
    if found == "npz":
        return read_archive(data)
    if found == "npy":
        with explaining("the .npy file is truncated or damaged"):
            return read_array(BytesIO(data), len(data))
    if not data:
        raise SparsecliError("the input is empty")
    what = "an image" if found else "this kind of file"
    raise SparsecliError(f"an .npz file of sparsecli's or an .npy array is wanted, not {what}")
