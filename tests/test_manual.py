"""Every example in the manual and in --help runs."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import pytest

from helpers import ROOT, SAMPLES, write
from sparsecli.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_example(cli, line):
    if "--method unrolled" in line:
        if not find_spec("torch"):
            pytest.skip("needs PyTorch")
        line += " --iterations 2"
    if re.search(long := r"--iterations \d{3,}", line):
        line = re.sub(long, "--iterations 2", line).replace("sample_images/photos ", "photo.png ")
    printed = cli(re.sub(r"(^|\| )sparsecli ", r"\1", line) + " -q")
    outputs = re.findall(r"(?:-o|--out-dir|--preview) (\S+)", line)
    assert all(Path(name).stat().st_size for name in outputs) if outputs else printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual(cli, page):
    Path("sample_images").symlink_to(SAMPLES)
    for line in "".join(blocks(page, "sh")).splitlines():
        run_example(cli, line)
    exec("".join(blocks(page, "python")), {})
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def commands(group=main, words=""):
    yield words
    for name in group.list_commands(None):
        if isinstance(command := group.get_command(None, name), click.Group):
            yield from commands(command, f"{words} {name}")
        else:
            yield f"{words} {name}"


@pytest.mark.parametrize("command", list(commands()))
def test_help_has_examples_that_run(cli, photo, command):
    shutil.copytree(SAMPLES / "textures/train", "examples")
    for name in ("photo.jpg", "old.png", "noisy.png", "photos/a.png", "clean/a.png"):
        write(name, photo)
    write("scratches.png", np.eye(*photo.shape[:2], dtype=bool))
    cli("extract gray.png --count 2000 -o patches.npz")
    cli("encode photo.png -d atoms.npz -o codes.npz")
    shutil.copy(ROOT / "tests/released/v1/pooled.npz", "model.npz")
    examples = re.findall(r"^ +(sparsecli .*)", cli(f"{command} --help").decode(), re.MULTILINE)
    assert examples
    for line in examples:
        run_example(cli, line)
