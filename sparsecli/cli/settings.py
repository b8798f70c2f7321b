"""The options that every command takes, and the files that they add up to."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sparsecli.cli.inputs import STREAM, Input, file_identity, is_folder
from sparsecli.cli.outputs import FORMAT_OF_SUFFIX, IMAGE, Product, Target
from sparsecli.cli.tasks import MAIN
from sparsecli.errors import OptionError, flag, require_positive, verbatim
from sparsecli.imaging.axes import require_axes
from sparsecli.io.names import suffix_of
from sparsecli.runtime.limits import Limits

# Further outputs by option: the name that was given, and what is written there.
SideOutputs = Mapping[str, tuple[str | None, Product]]


@dataclass(frozen=True, kw_only=True)
class Settings:
    names: tuple[str, ...]
    output: str | None
    out_dir: str | None
    recursive: bool
    force: bool
    skip_existing: bool
    in_place: bool
    format: str | None
    depth: str | None
    data_range: float | None
    nodata: float | None
    axes: str | None
    report: str | None
    seed: int
    jobs: int | None
    scheduler: str | None
    limits: Limits
    recipe: str  # the command and its own options, for a header's history

    def __post_init__(self) -> None:
        require_positive(data_range=self.data_range)
        if self.axes is not None:
            require_axes(self.axes)
        if self.output and self.out_dir:
            raise OptionError("give -o for one output or --out-dir for many, not both")
        if self.out_dir == STREAM:
            raise OptionError("--out-dir takes a folder; leave it out for a tar stream")
        if self.force and self.skip_existing:
            raise OptionError("give --force or --skip-existing, not both")

    def check_standard_input(self, others: list[Input]) -> None:
        readers = [*self.names, *(each.name for each in others)].count(STREAM)
        if readers > 1:
            raise OptionError("standard input can be read only once; name the other files")
        if readers and (sys.stdin is None or sys.stdin.isatty()):
            raise OptionError("there is no input; name a file or a folder, or pipe one in")

    @property
    def to_standard_output(self) -> bool:
        return self.output == STREAM or not (self.output or self.out_dir or self.in_place)

    def _in_place_target(self, source: Input, product: Product) -> Target:
        if source.slices and product is IMAGE:
            slices = tuple(self.target_of(each, product) for each in source.slices)
            return replace(slices[0], slices=slices)
        # An image keeps its format, whatever its name. If that cannot be, it fails alone.
        is_image = product is IMAGE and not source.is_standard and not self.format
        target = Target.at(source.name, product, self.format, derived=is_image)
        return replace(target, format=None) if is_image else target

    def target_of(self, source: Input, product: Product) -> Target:
        """Return where an input's main output goes, if it is no member of a tar stream."""
        if self.out_dir:
            target = Target.under(self.out_dir, source, product, self.format)
        elif self.in_place and not self.output and not product.text:
            target = self._in_place_target(source, product)
        else:
            target = Target.at(self.output or STREAM, product, self.format)
        if self.in_place and target.exists():
            return replace(target, replaces_input=file_identity(target.name) in source.identities())
        return target

    def targets_of(
        self, source: Input, product: Product, sides: SideOutputs, many: bool
    ) -> dict[str, Target]:
        """Return an input's targets by role. The main one is last, and so implies the rest.

        With `many`, standard output is a tar stream.
        """
        if many and self.output not in (None, STREAM):
            raise OptionError("there are several inputs, and so several outputs; use --out-dir")
        targets = {}
        for option, (name, side) in sides.items():
            if name and (many or self.out_dir or is_folder(name)):
                if name == STREAM or (suffix_of(name) in FORMAT_OF_SUFFIX and not is_folder(name)):
                    raise OptionError(f"{flag(option)} takes a folder here, not {verbatim(name)}")
                targets[option] = Target.under(name, source, side, self.format)
            elif name:
                targets[option] = Target.at(name, side, None)
        if many and self.to_standard_output:
            return targets | {MAIN: Target.under(STREAM, source, product, self.format)}
        return targets | {MAIN: self.target_of(source, product)}

    def keeps(self, target: Target) -> bool:
        """Return whether the target is left as it is, under `--skip-existing`."""
        return self.skip_existing and target.exists()
