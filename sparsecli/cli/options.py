"""Options, each declared once, and the decorator that makes a function a command."""

from collections.abc import Callable, Collection
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from sparsecli.cli.batch import Batch
from sparsecli.cli.console import Console
from sparsecli.cli.inputs import STREAM
from sparsecli.cli.settings import Settings
from sparsecli.errors import flag, require_at_least, require_sane
from sparsecli.imaging.color import COLOR_SPACES
from sparsecli.io.names import FORMATS, SUFFIX_FORMATS
from sparsecli.records.kinds import DTYPES
from sparsecli.runtime.limits import Limits, limited_to
from sparsecli.runtime.parallel import threads

Decorator = Callable[[Any], Any]
# What float32 and a 64-bit integer hold.
_LARGEST = {float: 3.4e38, int: 2**64}
_AFFECTING = ("depth", "data_range", "nodata", "axes", "seed")


class _Name(click.Path):
    """A name is kept as typed and left unchecked, since a bad file is no error of usage."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value or self.fail("the name is empty.", param, ctx)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


class _Number(click.ParamType):
    """A number of this kind and of no absurd size. With `or_text`, anything else is passed on."""

    name = "number"

    def __init__(self, kind: type, least: int | None = None, or_text: bool = False) -> None:
        self._kind, self._least, self._or_text = kind, least, or_text

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        assert param is not None and param.name is not None
        try:
            number = self._kind(str(value).removesuffix("%") if self._or_text else value)
        except ValueError:
            if not self._or_text or _is_number(value):
                self.fail(f"{value!r} is no {'whole ' * (self._kind is int)}number.", param, ctx)
            return value
        require_sane(param.name, number, _LARGEST[self._kind])
        if self._least is not None:
            require_at_least(self._least, **{param.name: number})
        return value if str(value).endswith("%") else number


class _Format(click.Choice):
    """A format may also be named by a suffix, as in jpg or .tif."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        name = SUFFIX_FORMATS.get(f".{value.lower().lstrip('.')}", value)
        return super().convert(name, param, ctx)


FILE, FOLDER, POSITIVE = _Name(), _Name(file_okay=False), _Number(int, 1)
AMOUNT = _Number(float, or_text=True)


def number(name: str, help: str, kind: type = float, metavar: str = "") -> Decorator:
    """Return a numeric option. `name` is its keyword in the Python API, which checks the range."""
    metavar = metavar or ("N" if kind is int else "X")
    return click.option(flag(name), name, type=_Number(kind), metavar=metavar, help=help)


def switch(name: str, help: str) -> Decorator:
    return click.option(flag(name), name, is_flag=True, help=help)


def choice(name: str, names: Collection[str], help: str) -> Decorator:
    kind, help = click.Choice(list(names)), f"{', '.join(names)}. {help}"
    return click.option(flag(name), type=kind, metavar="NAME", help=help)


def file(*names: str, help: str, required: bool = False) -> Decorator:
    return click.option(*names, type=FILE, metavar="FILE", required=required, help=help)


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds all these options, in this order."""

    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON, for scripts.")
patch_options = together(
    click.option(
        "--patch-size", metavar="N|HxW|DxHxW", help="Height by width, after any depth. Default: 8."
    ),
    number("stride", "Pixels from one patch to the next. Default: 1.", int),
    choice("color_space", [*COLOR_SPACES, "ycrcb"], "Default: rgb if any image has colour."),
)
sigma = click.option(
    "--sigma",
    type=AMOUNT,
    metavar="S",
    help="White noise in the file's own units, or like 10%. Default: the noise is estimated.",
)
dtype = choice("dtype", DTYPES, "Of the work and the result. Default: float32.")
highpass = click.option(
    "--highpass/--no-highpass",
    default=None,
    help="Whether filters code an image less its smooth part. Default: yes, or as learned.",
)
patch_count = click.option(
    "--count",
    type=_Number(int, 1, or_text=True),
    metavar="N|all",
    help="Patches to sample. Default: 200000.",
)


def coding_options(solvers: Collection[str]) -> Decorator:
    return together(
        choice("solver", solvers, "Default: the fastest that takes the other options."),
        number("nonzeros", "The most atoms for a patch.", int),
        click.option(
            "--lambda",
            "lam",
            type=AMOUNT,
            metavar="X|auto",
            help="The weight of the ℓ1 penalty, or of one below; with iht, of ℓ0.",
        ),
        number("threshold", "The least weight that iht keeps."),
        number("step", "The gradient step of ista, fista and iht. Default: a safe one."),
        switch("positive", "Allow no negative weights."),
        number("ridge", "Add X/2 times the squared norm of the code: the elastic net."),
        file("--weights", help="An .npy with a weight for each atom's ℓ1 penalty."),
        click.option(
            "--groups",
            type=_Number(int, or_text=True),
            metavar="N|FILE",
            help="Use atoms in groups: runs of N, or by the labels in an .npy.",
        ),
        click.option(
            "--tree",
            metavar="N,N...",
            help="Use atoms as a tree, with so many children at each level.",
        ),
        number("grid", "Use atoms in overlapping squares of this side, on a torus.", int),
        number("joint", "Runs of so many patches share their atoms.", int),
        file("--mask", help="What is missing: as in inpaint, or for patches an .npy of truths."),
    )


class _Shared(click.Option):
    """An option of every command. The help lists it apart."""

    def __init__(self, *names: str, **settings: Any) -> None:
        super().__init__(names, **settings)


def _limit_option(name: str, meaning: str, default: int) -> click.Option:
    help = f"The most {meaning}. Default: {default:,}."
    return _Shared(name, type=POSITIVE, metavar="N", default=default, help=help)


def _shared_options(images: bool, stacks: bool) -> list[click.Option]:
    """Return the options of every command. The help lists those about images only with `images`."""
    return [
        _Shared("-o", "--output", type=FILE, metavar="FILE", help="Default: standard output."),
        _Shared("--out-dir", type=FOLDER, metavar="DIR", help="Write a file for each input here."),
        _Shared("-r", "--recursive", is_flag=True, help="Look in subfolders too."),
        _Shared("--force", is_flag=True, help="Replace outputs that exist in --out-dir."),
        _Shared("--skip-existing", is_flag=True, help="Keep outputs that exist; do the rest."),
        _Shared("--in-place", is_flag=True, help="Allow an output to replace its input."),
        _Shared(
            "--format",
            type=_Format(list(FORMATS)),
            metavar="NAME",
            hidden=not images,
            help=f"{', '.join(FORMATS)}. Default: by -o's suffix, else the input's.",
        ),
        _Shared(
            "--depth",
            type=click.Choice(["8", "16", "float"]),
            hidden=not images,
            help="Default: the input's.",
        ),
        _Shared(
            "--data-range",
            type=_Number(float),
            metavar="X",
            hidden=not images,
            help="The value of white in a float image.",
        ),
        _Shared(
            "--nodata",
            type=float,
            metavar="V",
            hidden=not images,
            help="The value that marks missing pixels. Default: the file's own.",
        ),
        _Shared(
            "--axes",
            type=str.upper,
            metavar="ZYX",
            hidden=not (images or stacks),
            help="The file's axes, from T, Z, C, Y, X and S. Default: its own.",
        ),
        _Shared("--report", type=FILE, metavar="FILE", help="Write a JSON line for each input."),
        _Shared("--seed", type=_Number(int, 0), default=0, metavar="N", help="Default: 0."),
        _Shared(
            "-j",
            "--jobs",
            type=POSITIVE,
            metavar="N",
            help="Threads. Default: OMP_NUM_THREADS, else all cores.",
        ),
        _Shared("--scheduler", metavar="ADDRESS", help="Hand the work to a Dask cluster."),
        _limit_option("--max-pixels", "pixels of a page", Limits.max_pixels),
        _limit_option("--max-pages", "pages of a file", Limits.max_pages),
        _limit_option("--max-bytes", "bytes in memory", Limits.max_bytes),
        _Shared("-q", "--quiet", is_flag=True, help="Print only errors."),
        _Shared("-v", "--verbose", is_flag=True, help="Print what was found, and tracebacks."),
    ]


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, own in (("Options", True), ("Options of every command", False)):
            every = (each for each in self.params if isinstance(each, click.Option))
            chosen = (each for each in every if isinstance(each, _Shared) != own)
            if rows := [row for each in chosen if (row := each.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _recipe(ctx: click.Context) -> str:
    """Return the command with the options that affect its result, as ASCII, naming no file."""
    words = ["sparsecli", str(ctx.command.name)]
    for option in ctx.command.params:
        value = ctx.params.get(str(option.name))
        is_own = not isinstance(option, _Shared) or option.name in _AFFECTING
        if is_own and option.type is not FILE and value is not None and value is not False:
            words += [option.opts[-1]] if value is True else [option.opts[-1], str(value)]
    return ascii(" ".join(words).removesuffix(" --seed 0"))[1:-1]


def command(
    *examples: str, images: bool = False, stacks: bool = False, inputs: str = "[INPUT]..."
) -> Decorator:
    """Return a decorator that makes a command of a function.

    The function gets a `Batch`, and its own options as keywords. A command on `stacks` reads
    images, but writes none.
    """

    def decorate(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        @click.pass_obj
        def run(console: Console, quiet: bool, verbose: bool, **options: Any) -> int:
            def pop_fields(kind: type) -> dict[str, Any]:
                return {each.name: options.pop(each.name) for each in fields(kind)}

            console.quiet, console.verbose = quiet, verbose
            options |= {
                "limits": Limits(**pop_fields(Limits)),
                "names": options["names"] or (STREAM,),
                "recipe": _recipe(click.get_current_context()),
            }
            batch = Batch(Settings(**pop_fields(Settings)), console)
            console.announce_compiling()
            with limited_to(batch.settings.limits), threads(batch.settings.jobs):
                function(batch, **options)
            return batch.status()

        title = "Examples:" if len(examples) > 1 else "Example:"
        lines = ["\b", title, *(f"  {example}" for example in examples)]
        made = click.command(cls=_Command, epilog="\n".join(lines))(run)
        made.params.append(click.Argument(["names"], nargs=-1, type=FILE, metavar=inputs))
        made.params.extend(_shared_options(images, stacks))
        return made

    return decorate
