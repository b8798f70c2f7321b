"""The dictionaries and models that come with the package."""

from functools import cache
from importlib.resources import files
from typing import Any

from sparsecli.io.archives import read_archive
from sparsecli.runtime.limits import Limits, limited_to


@cache
def shipped(name: str) -> Any:
    with limited_to(Limits()):  # The user's limits are for the user's files.
        return read_archive((files("sparsecli") / "data" / f"{name}.npz").read_bytes())
