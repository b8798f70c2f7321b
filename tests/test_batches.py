"""Folders, outputs and reports, for every command."""

import os
import shutil
from pathlib import Path

import pytest

from helpers import files_in, json_lines, read, write

# Commands that make a file of each image, and its suffix where that is not the input's.
FROM_IMAGES = {
    "denoise --sigma 5": None,
    "inpaint --hot-pixels -q": None,
    "upscale": None,
    "deblur --disk 1 --sigma 2": None,
    "degrade --noise 5": None,
    "preprocess": None,
    "encode -d atoms.npz": ".npz",
    "extract --count 50": ".npz",
    "learn --atoms 8 --iterations 2": ".npz",
    "info": ".txt",
}
NAMES = ["-dash.png", "UPPER.PNG", "café au lait.tif", "dots.in.name.jpg"]
DEGRADE = "degrade --noise 5"


@pytest.fixture
def folder(cli, gray):
    for number, name in enumerate([*NAMES, "sub/deep.png", ".hidden.png", ".cache/a.png"]):
        write(Path("in", name), gray[number : number + 30, :40])
    Path("in/UPPER.xmp").write_text("a sidecar")


@pytest.mark.parametrize(("command", "suffix"), FROM_IMAGES.items())
def test_bad_files_are_named_and_the_rest_are_done(cli, folder, command, suffix):
    Path("in/empty.png").touch()
    Path("in/shot.CR2").write_bytes(b"raw")
    result = cli.run(f"{command} in --out-dir out --report report.jsonl")
    empty, raw, count = result.stderr.splitlines()
    assert (
        result.exit_code == 1 and "empty.png" in empty and "shot.CR2" in raw and "2 of 6" in count
    )
    assert set(files_in("out")) == {Path(x).stem + (suffix or Path(x).suffix) for x in NAMES}
    report = json_lines(Path("report.jsonl").read_text())
    assert [line["status"] for line in report] == ["ok"] * 4 + ["failed"] * 2
    assert all(Path(line["output"]).exists() and line["seconds"] > 0 for line in report[:4])


@pytest.mark.parametrize("command", FROM_IMAGES)
def test_threads_change_no_byte(cli, folder, command):
    for jobs in (1, 3):
        cli(f"{command} in --out-dir out{jobs} --jobs {jobs} --seed 4")
    assert files_in("out1") == files_in("out3")


def test_recursion_keeps_subfolders_and_never_enters_the_output(cli, folder):
    Path("in/sub/loop").symlink_to("..")
    for _ in range(2):
        cli(f"{DEGRADE} in --recursive --out-dir in/out --format png --force")
    assert set(files_in("in/out")) == {"sub/deep.png", *(f"{Path(x).stem}.png" for x in NAMES)}


def test_existing_outputs(cli, folder):
    cli(f"{DEGRADE} in --out-dir out")
    whole = files_in("out")
    Path("out/-dash.png").unlink()
    Path("out/UPPER.PNG").write_text("mine")
    cli.fails(f"{DEGRADE} in --out-dir out", "UPPER.PNG", "--force", status=2)
    cli(f"{DEGRADE} in --out-dir out --skip-existing --report report.jsonl")
    assert files_in("out") == whole | {"UPPER.PNG": b"mine"}
    statuses = [line["status"] for line in json_lines(Path("report.jsonl").read_text())]
    assert sorted(statuses) == ["ok", "skipped", "skipped", "skipped"]
    cli(f"{DEGRADE} in --out-dir out --force")
    assert files_in("out") == whole


def test_plans_that_would_lose_something_are_refused(cli, folder):
    os.link("gray.png", "same.png")
    shutil.copy("in/UPPER.PNG", "in/UPPER.bmp")
    for line, cause in {
        f"{DEGRADE} in --out-dir out --format png": "both be written",
        f"{DEGRADE} in --out-dir in --force": "--in-place",
        f"{DEGRADE} gray.png -o ./same.png --force": "--in-place",
        f"{DEGRADE} gray.png -o x.png --report gray.png": "gray.png",
        f"{DEGRADE} in -o x.png": "--out-dir",
        f"{DEGRADE} gray.png -o in": "folder",
        f"{DEGRADE} gray.png -o x.png --out-dir out": "not both",
        "denoise gray.png -o x.png --residual x.png": "both be written",
        "encode gray.png -d atoms.npz -o atoms.npz": "--in-place",
        "encode - -d -": "only once",
        "extract gray.png -o x.png": ".png",
    }.items():
        cli.fails(line, cause, status=2)


def test_in_place(cli, folder):
    cli(f"{DEGRADE} in --out-dir out")
    cli(f"{DEGRADE} in --in-place")
    assert files_in("out").items() <= files_in("in").items()


def test_one_output_is_exactly_that_name_and_links_are_written_through(cli, gray):
    Path("target").write_text("old")
    Path("target").chmod(0o640)
    Path("link").symlink_to("target")
    cli(f"{DEGRADE} gray.png -o link")
    assert Path("link").is_symlink() and read("target").shape == gray.shape
    assert Path("target").stat().st_mode & 0o777 == 0o640


def test_a_folder_with_nothing_to_read_is_a_failure(cli):
    Path("none").mkdir()
    cli.fails("denoise none --out-dir out", "none", "nothing to read")


def test_names_cannot_command_a_terminal(cli):
    Path("\x1b[2J\n.png").touch()
    cli.fails("denoise '\x1b[2J\n.png' -o out.png", r"\x1b[2J\n.png")


def test_verbose_tells_what_was_found_and_where_it_failed(cli):
    assert "sigma 7" in cli.run("denoise gray.png --sigma 7 -v -o out.png").stderr
    assert "Traceback" in cli.run("denoise absent.png -v -o out.png").stderr


def test_bytes_reach_the_disk_before_the_name_does(cli, monkeypatch):
    old, flushed = Path("gray.png").read_bytes(), []

    def fsync(descriptor):
        flushed.append((os.fstat(descriptor), Path("gray.png").read_bytes()))

    monkeypatch.setattr(os, "fsync", fsync)
    cli("degrade gray.png --noise 5 --in-place")
    [(draft, named_then)], new = flushed, Path("gray.png").stat()
    assert named_then == old and (draft.st_ino, draft.st_size) == (new.st_ino, new.st_size)
