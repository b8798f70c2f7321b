"""The entry point. A command is imported only when it runs, so that `--help` is instant."""

import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Any, NoReturn

import click
from click.shell_completion import CompletionItem

from sparsecli import __version__
from sparsecli.cli.console import Console
from sparsecli.cli.process import quick_imports, take_over
from sparsecli.errors import OptionError

COMMANDS = {
    "denoise": "Remove noise from images.",
    "deblur": "Undo a known blur in images and stacks.",
    "inpaint": "Repair scratches, text and missing pixels.",
    "upscale": "Enlarge images up to eight times.",
    "classify": "Learn to recognise images, and label new ones.",
    "extract": "Cut patches from images.",
    "preprocess": "Centre, normalise and whiten patches or images.",
    "learn": "Learn a dictionary.",
    "encode": "Find sparse codes.",
    "decode": "Rebuild patches or an image from codes.",
    "show": "Draw atoms or patches.",
    "info": "Describe a file.",
    "degrade": "Blur, shrink, add noise or drop pixels, for experiments.",
    "compare": "Measure PSNR and SSIM.",
}
_USAGE, _CLOSED_PIPE = 2, 141


class _Commands(click.Group):
    owns_process = False

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        with quick_imports() if self.owns_process else nullcontext():
            return getattr(import_module(f"sparsecli.cli.commands.{name}"), name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = (name for name in COMMANDS if name.startswith(incomplete))
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=COMMANDS[name]) for name in names), *options]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # Click would make it status 1.
            return _CLOSED_PIPE

    def main(self, *args: Any, **settings: Any) -> NoReturn:
        """Run the command and exit. Every way out is a status and at most one line."""
        console = Console()
        settings.update(obj=console, standalone_mode=False)
        try:
            status = super().main(*args, **settings)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            status = _USAGE
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else self.name
            console.fail(f"{error.format_message()} See '{command} --help'.")
            status = _USAGE
        except Exception as error:
            console.fail_with(error)
            status = _USAGE if isinstance(error, OptionError) else 1
        sys.exit(status)


@click.group(
    "sparsecli",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  sparsecli denoise photo.jpg -o clean.png
  sparsecli extract photos/ | sparsecli preprocess | sparsecli learn -o atoms.npz""",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def main() -> None:
    """Sparse modelling for images, on files, folders and pipes."""


def run() -> NoReturn:
    _Commands.owns_process = True
    take_over(lambda: main(prog_name="sparsecli"))
