"""Every example in the manual and in --help runs, and those in the manual do what it says."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest

import manual
from helpers import ROOT, SAMPLES, files_in, write
from sparsecli.cli.main import main

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    return printed.decode()


def has_examples(page):
    return blocks(page, "sh") or blocks(page, "python")


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_give_what_the_manual_says(cli, page):
    Path("sample_images").symlink_to(SAMPLES)
    if page.stem in ("deblurring", "microscopy"):
        manual.write_stacks()
    lines = "".join(blocks(page, "sh")).splitlines()
    names = {"cli": cli, "printed": "".join(run_example(cli, line) for line in lines)}
    exec("".join(blocks(page, "python")), names)
    getattr(manual, f"check_{page.stem.lower()}")(SimpleNamespace(**names))


def test_the_batches_by_make_and_on_a_cluster(cli):
    pytest.importorskip("distributed")
    shutil.copy(ROOT / "Makefile", ".")
    shutil.copytree(SAMPLES / "textures/train/brick", "sample_images/photos")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    script = "".join(blocks(ROOT / "docs/batches.md", "shell"))
    script = script.replace("dask scheduler", "dask scheduler --port 8786").replace(
        "8786", str(port)
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "SPARSECLI": "sparsecli"}
    shell = subprocess.Popen(["bash", "-ec", script], env=variables, start_new_session=True)
    try:
        assert shell.wait(200) == 0
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
    cli("denoise sample_images/photos --out-dir local -q")
    assert files_in("clean") == files_in("remote") == files_in("local")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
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
