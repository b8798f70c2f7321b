"""Where results go, and the checks that nothing is lost by writing them there."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from sparsecli.cli.console import escape_controls
from sparsecli.cli.inputs import STREAM, Input, file_identity, is_folder
from sparsecli.errors import OptionError, verbatim
from sparsecli.io.disk import Draft, is_stream, require_writable, write_file
from sparsecli.io.names import ARCHIVE, FORMATS, SUFFIX_FORMATS, UNREADABLE_SUFFIXES, suffix_of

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
NPZ_FILE = Product("an .npz file", (NPZ,), ARCHIVE)
PATCHES = Product("patches", (NPZ, "npy"), ARCHIVE)


def text_product(suffix: str) -> Product:
    return Product("text", (), suffix, text=True)


@dataclass(frozen=True, slots=True)
class Target:
    """A place to write to. `format` is None if the input decides. We made up a `derived` name."""

    name: str
    format: str | None = None
    piped: bool = False
    derived: bool = False
    replaces_input: bool = False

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
            if is_folder(name) or name.endswith(("/", os.sep)):
                raise OptionError(f"{verbatim(name)} is a folder; name a file, or use --out-dir")
            if name == STREAM and not product.text and sys.stdout.isatty():
                raise OptionError(f"will not write {product.noun} to a terminal; give -o FILE")
        piped = name == STREAM or is_stream(Path(name))
        if format not in product.formats or product.suffix == ARCHIVE:
            format = None
        return cls(name, asked or format, piped, derived)

    @classmethod
    def under(cls, folder: str, source: Input, product: Product, format: str | None) -> "Target":
        """Return the target that an input has in an output folder."""
        suffix = product.suffix(source) if callable(product.suffix) else product.suffix
        if format is not None and format in product.formats and suffix != ARCHIVE:
            suffix = FORMATS[format].suffixes[0]
        relative = source.stem + suffix if suffix else source.relative
        return cls.at(str(Path(folder, relative)), product, format, derived=True)

    def exists(self) -> bool:
        return not self.piped and file_identity(self.name) is not None

    def require_writable(self) -> None:
        if not self.piped:
            require_writable(Path(self.name))

    def _path(self) -> Path:
        if self.derived:
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
        return Path(self.name)

    def draft(self) -> Draft:
        """Return a draft to fill bit by bit, and then to give to `write`."""
        return Draft(self._path())

    def write(self, data: bytes | str | Draft) -> None:
        if isinstance(data, Draft):
            return data.commit()
        if isinstance(data, str):
            if self.name == STREAM and sys.stdout.isatty():
                data = "\n".join(map(escape_controls, data.split("\n")))
            data = data.encode(errors="surrogateescape")
        if self.name == STREAM:
            return _write_standard_output(data)
        write_file(self._path(), data)


def _write_standard_output(data: bytes) -> None:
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
    """Refuse targets that collide, or that would replace a file unasked.

    `plan` pairs each target with what it is for. `replace` allows derived names that exist.
    """
    read = {file_identity(each.name) for each in reads}
    claimed: dict[str, object] = {}
    existing = []
    for owner, target in plan:
        if target.piped and target.name != STREAM:
            continue
        place = target.name if target.piped else os.path.realpath(target.name)
        if _IGNORES_CASE:
            place = place.casefold()
        if place in claimed:
            raise OptionError(
                f"{verbatim(claimed[place])} and {verbatim(owner)} would both be written to "
                f"{verbatim(target)}; rename one, or run them apart"
            )
        claimed[place] = owner
        if not target.exists():
            continue
        if file_identity(target.name) in read:
            if not in_place:
                raise OptionError(
                    f"{verbatim(target)} is also an input; only --in-place replaces one"
                )
        elif target.derived and not replace:
            existing.append(target.name)
    if existing:
        more = f" and {len(existing) - 1} more exist" if len(existing) > 1 else " exists"
        raise OptionError(f"{verbatim(existing[0])}{more} already; give --force or --skip-existing")
