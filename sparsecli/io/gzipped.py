"""Files that are compressed as a whole, as `.nii.gz` is."""

import gzip
import shutil
from pathlib import Path
from typing import BinaryIO

from sparsecli.errors import explaining
from sparsecli.runtime.limits import check_size

# Measurements are too noisy for more effort to gain much.
_LEVEL = 1


def gunzip(path: Path, plain: Path) -> None:
    """Copy a file's contents to where they can be read in any order."""
    with gzip.open(path) as source, plain.open("wb") as target:
        while True:
            with explaining("the gzip file is truncated or damaged"):
                block = source.read(2**20)
            if not block:
                return
            target.write(block)
            check_size(size=target.tell())


def compress(source: BinaryIO, target: BinaryIO) -> None:
    with gzip.GzipFile("", "wb", _LEVEL, target, mtime=0) as packed:
        shutil.copyfileobj(source, packed)
