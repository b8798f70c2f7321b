"""Where results go, and the checks that nothing is lost by writing them there."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from sparsecli.cli.console import printable
from sparsecli.cli.inputs import STREAM, Input, identity_of, is_folder
from sparsecli.errors import OptionError, verbatim
from sparsecli.io.names import ARCHIVE, FORMATS, SUFFIX_FORMATS, UNREADABLE_SUFFIXES, suffix_of
from sparsecli.io.storage import Draft, is_stream, write_file

NPZ = "npz"
FORMAT_OF_SUFFIX = SUFFIX_FORMATS | {ARCHIVE: NPZ}
_IGNORES_CASE = sys.platform in ("darwin", "win32")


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
ARCHIVED = Product("an .npz file", (NPZ,), ARCHIVE)
PATCHES = Product("patches", (NPZ, "npy"), ARCHIVE)


def text_in(suffix: str) -> Product:
    return Product("text", (), suffix, text=True)


@dataclass(frozen=True, slots=True)
class Target:
    """`format` is None where the input decides. A `derived` name is of our making."""

    name: str
    format: str | None = None
    piped: bool = False
    derived: bool = False

    def __str__(self) -> str:
        return "standard output" if self.name == STREAM else self.name

    @classmethod
    def at(cls, name: str, product: Product, format: str | None, derived: bool = False) -> "Target":
        suffix = suffix_of(name)
        asked = FORMAT_OF_SUFFIX.get(suffix)
        if not derived:
            if suffix in UNREADABLE_SUFFIXES or asked not in (None, *product.formats):
                raise OptionError(
                    f"{verbatim(name)}: cannot write {product.noun} as {suffix}; name another"
                )
            if is_folder(name) or name.endswith(("/", os.sep)):
                raise OptionError(f"{verbatim(name)} is a folder; name a file, or use --out-dir")
            if name == STREAM and not product.text and sys.stdout.isatty():
                raise OptionError(f"will not write {product.noun} to a terminal; give -o FILE")
        piped = name == STREAM or is_stream(Path(name))
        format = format if format in product.formats and product.suffix != ARCHIVE else None
        return cls(name, asked or format, piped, derived)

    @classmethod
    def under(cls, folder: str, source: Input, product: Product, format: str | None) -> "Target":
        suffix = product.suffix(source) if callable(product.suffix) else product.suffix
        if format is not None and format in product.formats and suffix != ARCHIVE:
            suffix = FORMATS[format].suffixes[0]
        relative = source.stem + suffix if suffix else source.relative
        return cls.at(str(Path(folder, relative)), product, format, derived=True)

    def exists(self) -> bool:
        return not self.piped and identity_of(self.name) is not None

    def _path(self) -> Path:
        if self.derived:
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
        return Path(self.name)

    def draft(self) -> Draft:
        """To fill bit by bit, and then to `write`."""
        return Draft(self._path())

    def write(self, data: bytes | str | Draft) -> None:
        if isinstance(data, Draft):
            return data.commit()
        if isinstance(data, str):
            if self.name == STREAM and sys.stdout.isatty():
                data = "\n".join(map(printable, data.split("\n")))
            data = data.encode(errors="surrogateescape")
        if self.name == STREAM:
            return _to_standard_output(data)
        write_file(self._path(), data)


def _to_standard_output(data: bytes) -> None:
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        error.filename = "standard output"
        raise


def check_plan(
    plan: Iterable[tuple[object, Target]], reads: Iterable[Input], in_place: bool, replace: bool
) -> None:
    """`plan` pairs each target with what it is for. `replace` allows derived names that exist."""
    read = {identity_of(each.name) for each in reads}
    claimed: dict[str, object] = {}
    existing = []
    for owner, target in plan:
        if target.piped and target.name != STREAM:
            continue
        place = target.name if target.piped else os.path.realpath(target.name)
        if (place := place.casefold() if _IGNORES_CASE else place) in claimed:
            raise OptionError(
                f"{verbatim(claimed[place])} and {verbatim(owner)} would both be written to "
                f"{verbatim(target)}; rename one, or run them apart"
            )
        claimed[place] = owner
        if not target.exists():
            continue
        if identity_of(target.name) in read:
            if not in_place:
                raise OptionError(
                    f"{verbatim(target)} is also an input; only --in-place replaces one"
                )
        elif target.derived and not replace:
            existing.append(target.name)
    if existing:
        more = f" and {len(existing) - 1} more exist" if len(existing) > 1 else " exists"
        raise OptionError(f"{verbatim(existing[0])}{more} already; give --force or --skip-existing")
