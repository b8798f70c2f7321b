"""Sparse modelling for images. Names are loaded on first use, so that importing costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparsecli.errors import SparsecliError, SparsecliWarning

if TYPE_CHECKING:
    from sparsecli.api.classify import classify, train_classifier
    from sparsecli.api.compare import compare
    from sparsecli.api.decode import decode
    from sparsecli.api.degrade import degrade
    from sparsecli.api.denoise import denoise
    from sparsecli.api.encode import encode
    from sparsecli.api.extract import extract
    from sparsecli.api.files import load, save
    from sparsecli.api.inpaint import inpaint
    from sparsecli.api.learn import learn
    from sparsecli.api.preprocess import preprocess
    from sparsecli.api.show import show
    from sparsecli.api.upscale import upscale
    from sparsecli.records.kinds import Classifier, Codes, Dictionary, Patches

__version__ = "0.1.0"
__all__ = [
    "Classifier", "Codes", "Dictionary", "Patches", "SparsecliError", "SparsecliWarning",
    "classify", "compare", "decode", "degrade", "denoise", "encode", "extract", "inpaint", "learn",
    "load", "preprocess", "save", "show", "train_classifier", "upscale",
]  # fmt: skip

_FILED_UNDER = {"load": "files", "save": "files", "train_classifier": "classify"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'sparsecli' has no attribute {name!r}")
    module = "records.kinds" if name.istitle() else f"api.{_FILED_UNDER.get(name, name)}"
    return getattr(import_module(f"sparsecli.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
