"""Folders through pipes."""

import gc
import shutil
import subprocess
import tarfile
import tempfile
import time
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import libraries
from helpers import COMMAND, SAMPLES, files_in, json_lines, read, write
from libraries import COPY, write_zarr

NAMES = ["-", "a b.png", "deep/" + "long" * 40 + ".tif", "é\n.png"]


@pytest.fixture
def folder(cli, gray, tmp_path_factory, monkeypatch):
    for number, name in enumerate(NAMES):
        write(f"in/{name}", gray[number:40, :40], format="TIFF" if "tif" in name else "PNG")
    monkeypatch.setattr(tempfile, "tempdir", str(spare := tmp_path_factory.mktemp("temporary")))
    yield
    gc.collect()
    assert not list(spare.iterdir())


def tar(*words, **settings):
    result = subprocess.run(["tar", *words], capture_output=True, **settings)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


def stream_of(*members):
    """Each is a name, a kind and contents."""
    with tarfile.open(mode="w", fileobj=(buffer := BytesIO())) as archive:
        for name, kind, data in members:
            member = tarfile.TarInfo(name)
            member.type, member.size, member.linkname = kind, len(data), "gray.png"
            archive.addfile(member, BytesIO(data))
    return buffer.getvalue()


def test_a_pipe_gives_what_folders_would(cli, folder):
    cli("degrade in -r --noise 9 --out-dir noisy")
    cli("upscale noisy -r --out-dir large")
    cli("degrade in -r --noise 9 | upscale --out-dir piped")
    assert files_in("piped") == files_in("large") and sorted(files_in("piped")) == NAMES
    assert cli("degrade in -r --noise 9 -j1") == cli("degrade in -r --noise 9 -j3")


@pytest.mark.parametrize("create", ["-c", "-cz"])
def test_tar_reads_and_writes_it(cli, folder, create):
    Path("in/notes.txt").write_text("no image")
    shutil.copy("gray.png", "in/._hidden.png")
    Path("out").mkdir()
    tar("-x", "-C", "out", input=cli(COPY, tar(create, "-C", "in", ".")))
    cli(f"{COPY} in -r --out-dir direct")
    assert files_in("out") == files_in("direct")


def test_every_kind_of_command_takes_one(cli, folder):
    stream = cli(f"{COPY} in -r")
    assert cli("extract --count 50", stream) == cli("extract in -r --count 50")
    assert [x["input"] for x in json_lines(cli("info --json", stream))] == ["./-", *NAMES[1:]]
    assert len(json_lines(cli("compare in -r --json", stream))[0]["images"]) == 4
    cli("encode -d atoms.npz --nonzeros 3 | decode -d atoms.npz --out-dir coded", stream)
    assert {"a b.png", NAMES[2]} < files_in("coded").keys()
    examples = tar("-c", "-C", SAMPLES / "textures", "test")
    line = "classify train --method residual"
    assert cli(line, examples) == cli(f"{line} {SAMPLES}/textures/test")


def test_a_folder_of_one_file_is_still_a_folder_and_a_jpeg_is_not_compressed_again(cli, photo):
    write("in/only.jpg", photo)
    cli(f"degrade in --missing 0.5 | {COPY} --out-dir out")
    assert np.isin(read("out/only.png") - read("in/only.jpg"), 0).mean() > 0.45
    cli(f"{COPY} in | {COPY} -o single.png")
    assert_array_equal(read("single.png"), read("in/only.jpg"))
    write("in/only.png", photo)
    assert "only.png already" in cli.run(f"{COPY} in").stderr


def test_zarr_images_and_large_files_pass_through(cli, folder, gray, monkeypatch):
    monkeypatch.setattr("sparsecli.cli.piped._MOST_HELD_BYTES", 100)
    write_zarr("in/cells.zarr", volume := np.stack([gray] * 3), "zyx", chunks=(1, 64, 64))
    cli(f"{COPY} in/cells.zarr -o in/cells.nii.gz -q")
    cli(f"{COPY} in | {COPY} | {COPY} --out-dir out")
    cli(f"{COPY} in/cells.zarr | {COPY} -o out.zarr")
    assert_array_equal(libraries.nifti_values("out/cells.nii.gz")[0], volume)
    for name in ("out/cells.zarr", "out.zarr"):
        assert_array_equal(libraries.zarr_values(name)[0], volume)
    stream = cli(f"{COPY} in/cells.zarr")
    cut = stream[: stream.index(b"cells.zarr/0/c/2")]
    cli.fails(f"{COPY} --out-dir cut", "cut off", stdin=cut)


def test_an_early_failure_fails_the_last_stage_after_the_rest_is_done(cli, folder):
    Path("in/bad.png").touch()
    first = cli.run(f"{COPY} in -r")
    second = cli.run(COPY, first.stdout_bytes)
    last = cli.run(f"{COPY} --out-dir out", second.stdout_bytes)
    assert [x.exit_code for x in (first, second, last)] == [1, 1, 1]
    assert "earlier stage" in last.stderr and sorted(files_in("out")) == NAMES
    assert tar("-t", input=second.stdout_bytes).count(b"\n") == 4
    assert cli.run("extract -o patches.npz", first.stdout_bytes).exit_code == 1


def test_a_stream_that_is_cut_off_anywhere_fails(cli, folder):
    stream = cli(f"{COPY} in -r")
    end = len(stream.rstrip(b"\0"))
    for size in range(512, end + 512, 256):
        result = cli.run(f"{COPY} --out-dir out --force", stream[:size])
        assert result.exit_code == 1 and "cut off" in result.stderr
    cli(f"{COPY} in -r --out-dir whole")
    assert files_in("out") == files_in("whole")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../up.png", b"0"),
        ("a/../../up.png", b"0"),
        ("{}/root.png", b"0"),
        ("a.zarr/../../up.png", b"0"),
        ("link.png", b"1"),
        ("link.png", b"2"),
        ("device.png", b"3"),
        ("pipe.png", b"6"),
    ],
)
def test_a_member_that_is_no_file_in_the_folder_is_refused(cli, name, kind):
    png, before = Path("gray.png").read_bytes(), files_in(".").keys()
    stream = stream_of(
        (name.format(Path.cwd()), kind, png * (kind == b"0")), ("good.png", b"0", png)
    )
    result = cli.run(f"{COPY} --out-dir out", stream)
    assert result.exit_code == 1 and result.stderr.count("\n") == 2
    assert files_in(".").keys() - before == {"out/good.png"}


def test_nothing_is_replaced_unasked(cli, folder):
    png = Path("gray.png").read_bytes()
    stream = stream_of(("photo.png", b"0", png))
    cli.fails(f"{COPY} --out-dir .", "--force", stdin=stream)
    cli.fails(f"{COPY} --in-place", "--in-place", stdin=stream, status=2)
    cli.fails(f"{COPY} -o one.png", "--out-dir", stdin=cli(f"{COPY} in"), status=2)
    cli.fails(f"{COPY} --out-dir out", "nothing to read", stdin=stream_of())
    twice = cli.run(f"{COPY} --out-dir out --force", stream_of(*[("a.png", b"0", png)] * 2))
    assert twice.exit_code == 1 and "both" in twice.stderr


def test_results_come_before_the_stream_ends(cli):
    stream = stream_of(*[(f"{at}.png", b"0", Path("gray.png").read_bytes()) for at in range(40)])
    line = [*COMMAND, *f"{COPY} --out-dir out -j2".split()]
    with subprocess.Popen(line, stdin=subprocess.PIPE) as child:
        child.stdin.write(stream[:-30_000])
        child.stdin.flush()
        deadline = time.monotonic() + 60
        while not Path("out/0.png").exists():
            assert child.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        child.communicate(stream[-30_000:])
    assert child.returncode == 0 and len(files_in("out")) == 40
