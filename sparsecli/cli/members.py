"""The outputs that go down standard output as a tar stream."""

from dataclasses import replace

from sparsecli.cli.outputs import FORMAT_OF_SUFFIX, NPZ, Target, write_standard_output
from sparsecli.errors import SparsecliError, verbatim
from sparsecli.io.disk import Contents, Draft, FolderDraft
from sparsecli.io.names import ARCHIVE, FORMATS, SIGNATURE_BYTES, format_in, split_suffix, suffix_of
from sparsecli.io.tars import TarWriter


def _format_of(data: Contents | Draft) -> str | None:
    if isinstance(data, Draft) and not isinstance(data, FolderDraft):
        data.stream.seek(0)
        data = data.stream.read(SIGNATURE_BYTES)
    return format_in(data) if isinstance(data, bytes) else "zarr"


def _name_for(name: str, format: str | None) -> str:
    """Return the name with a suffix that is true: in a pipe, a JPEG becomes a PNG."""
    suffix = suffix_of(name)
    if (
        format is None
        or FORMAT_OF_SUFFIX.get(suffix) == format
        or (not suffix and format != "zarr")
    ):
        return name
    return split_suffix(name)[0] + (ARCHIVE if format == NPZ else FORMATS[format].suffixes[0])


class Members:
    def __init__(self) -> None:
        self._writer, self._names = TarWriter(write_standard_output), set[str]()

    def add(self, target: Target, data: Contents | Draft) -> None:
        name = _name_for(target.name, _format_of(data))
        if name in self._names:
            raise SparsecliError(
                f"the tar stream has a {verbatim(name)} already; rename one of them"
            )
        self._names.add(name)
        with replace(target, name=name).packed(data) as packed:
            self._writer.add(name, packed)

    def finish(self, failures: int) -> None:
        self._writer.finish(failures)
