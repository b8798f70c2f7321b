"""The dictionaries and models that come with the package."""

from functools import cache
from importlib.resources import files
from typing import Any

from sparsecli.io.archives import read_archive


@cache
def shipped(name: str) -> Any:
    return read_archive((files("sparsecli") / "data" / f"{name}.npz").read_bytes())
