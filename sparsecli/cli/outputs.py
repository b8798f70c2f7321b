"""Where results go."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path, PurePath

from sparsecli.cli.console import escape_controls
from sparsecli.cli.inputs import STREAM, Input, file_identity, is_folder
from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.io.disk import Contents, Draft, FolderDraft, is_stream, require_writable, write_file
from sparsecli.io.names import (
    ARCHIVE,
    FORMATS,
    READABLE,
    SUFFIX_FORMATS,
    UNREADABLE_SUFFIXES,
    VOLUME_FORMATS,
    suffix_of,
)

NPZ = "npz"
FORMAT_OF_SUFFIX = SUFFIX_FORMATS | {ARCHIVE: NPZ}


@dataclass(frozen=True)
class Product:
    """What a command writes.

    `formats` are those that a target's suffix may ask for. Under `--out-dir` the suffix is
    `suffix`, or what it gives for an input; with none it follows `--format` or the input.
    """

    noun: str
    formats: tuple[str, ...]
    suffix: str | Callable[[Input], str | None] | None = None
    text: bool = False


IMAGE = Product("an image", tuple(FORMATS))
PICTURE = Product("a picture", tuple(FORMATS), ".png")
NPZ_FILE = Product("an .npz file", (NPZ,), ARCHIVE)
PATCHES = Product("patches", (NPZ, "npy"), ARCHIVE)


def text_product(suffix: str) -> Product:
    return Product("text", (), suffix, text=True)


@dataclass(frozen=True, slots=True)
class Target:
    """A place to write to. `format` is None if the input decides. We made up a `derived` name.

    A `member` goes into the tar stream. A DICOM volume may have `slices`, a target for each page.
    """

    name: str
    format: str | None = None
    piped: bool = False
    derived: bool = False
    replaces_input: bool = False
    member: bool = False
    slices: tuple["Target", ...] = ()

    def __str__(self) -> str:
        return "standard output" if self.name == STREAM else self.name

    @classmethod
    def at(cls, name: str, product: Product, format: str | None, derived: bool = False) -> "Target":
        """Return the target of this name. Its suffix decides the format, before `format` does."""
        suffix = suffix_of(name)
        asked = FORMAT_OF_SUFFIX.get(suffix)
        if not derived:
            if suffix in UNREADABLE_SUFFIXES or asked not in (None, *product.formats):
                raise OptionError(
                    f"{verbatim(name)}: cannot write {product.noun} as {suffix}; name another"
                )
            if is_folder(name) or (name.endswith(("/", os.sep)) and asked != "zarr"):
                raise OptionError(f"{verbatim(name)} is a folder; name a file, or use --out-dir")
            if name == STREAM and not product.text and sys.stdout.isatty():
                raise OptionError(f"will not write {product.noun} to a terminal; give -o FILE")
        piped = name == STREAM or is_stream(Path(name))
        if format not in product.formats or product.suffix == ARCHIVE:
            format = None
        return cls(name, asked or format, piped, derived)

    @classmethod
    def under(cls, folder: str, source: Input, product: Product, format: str | None) -> "Target":
        """Return the target that an input has in an output folder, or for `-` in a tar stream."""
        if source.slices and product is IMAGE and format not in VOLUME_FORMATS:
            slices = tuple(cls.under(folder, each, product, format) for each in source.slices)
            return replace(slices[0], slices=slices)
        suffix = product.suffix(source) if callable(product.suffix) else product.suffix
        if format is not None and format in product.formats and suffix != ARCHIVE:
            suffix = FORMATS[format].suffixes[0]
        elif not suffix and (own := source.likely_format()) in READABLE:
            suffix = READABLE[own].written_as
        relative = source.stem + suffix if suffix else source.relative
        if folder != STREAM:
            return cls.at(str(Path(folder, relative)), product, format, derived=True)
        asked = FORMAT_OF_SUFFIX.get(suffix_of(relative)) if suffix else None
        return cls(relative, asked, piped=True, derived=True, member=True)

    def files(self) -> tuple["Target", ...]:
        return self.slices or (self,)

    def exists(self) -> bool:
        return not self.piped and all(file_identity(x.name) is not None for x in self.files())

    def require_writable(self) -> None:
        for each in () if self.piped else self.files():
            require_writable(Path(each.name))

    def path(self) -> Path | None:
        """Return its place on the disk, if it has one, in a folder that exists."""
        if self.member or self.name == STREAM:
            return None
        if self.derived:
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
        return Path(self.name)

    def draft(self, format: str) -> Draft:
        """Return a draft to fill bit by bit, and then to give to `write`."""
        return (FolderDraft if format == "zarr" else Draft)(self.path())

    @contextmanager
    def packed(self, data: Contents | Draft) -> Iterator[Contents | Draft]:
        """Give the file as its suffix asks: compressed for `.gz` and `.fz`."""
        suffix = PurePath(self.name).suffix.lower()
        is_image = suffix_of(self.name) in SUFFIX_FORMATS
        if suffix not in (".gz", ".fz") or not is_image or (self.piped and not self.member):
            yield data
            return
        if suffix == ".gz":
            from sparsecli.io.gzipped import compress
        else:
            from sparsecli.io.formats.fits.writing import compress_file as compress
        source = data.stream if isinstance(data, Draft) else BytesIO(data)  # type: ignore[arg-type]
        source.seek(0)
        with closing(Draft(self.path())) as draft:
            compress(source, draft.stream)
            yield draft

    def write(self, data: Contents | str | Draft) -> None:
        if isinstance(data, str):
            if self.name == STREAM and sys.stdout.isatty():
                data = "\n".join(map(escape_controls, data.split("\n")))
            data = data.encode(errors="surrogateescape")
        if self.piped and not isinstance(data, bytes):
            raise SparsecliError(
                "a Zarr image is a folder; name one, or give --format zarr for a tar stream"
            )
        if isinstance(data, bytes) and self.name == STREAM:
            return write_standard_output(data)
        with self.packed(data) as packed:
            if isinstance(packed, Draft):
                return packed.commit()
            write_file(self.path() or Path(), packed)


def write_standard_output(data: bytes) -> None:
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        error.filename = "standard output"
        raise
