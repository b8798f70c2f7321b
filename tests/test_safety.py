"""Nothing is destroyed or passed over in silence, and no absurd number starts any work."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import click
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from helpers import CASES, COMMAND, ROOT, as_file, files_in, noisy, psnr, write
from sparsecli.cli.main import COMMANDS, main

DENOISE = "denoise --sigma 3"


@pytest.fixture(autouse=True)
def cases(cli):
    shutil.copytree(CASES / "defaults", "cases")


def frames_of(name):
    return [np.array(frame) for frame in ImageSequence.Iterator(Image.open(name))]


def test_both_eyes_of_a_stereo_picture_stay(cli):
    before = frames_of("cases/stereo.mpo")
    cli(f"{DENOISE} cases/stereo.mpo --in-place")
    for old, new in zip(before, frames_of("cases/stereo.mpo"), strict=True):
        assert 32 < psnr(old, new) < 60
    cli(f"{DENOISE} cases/stereo.mpo -o out.png", warns="further frames")
    cli("inpaint cases/stereo.mpo --mask cases/hole.png -o out.mpo", warns="further frames")
    cli.fails("inpaint cases/stereo.mpo --mask cases/hole.png --in-place", "would lose")


def test_what_cannot_be_made_again_is_not_replaced(cli, photo):
    Path("motion.jpg").write_bytes(as_file(photo, "JPEG") + b"ftypmp42" * 1000)
    gains = Image.fromarray(photo[::4, ::4, 0])
    write("hdr.jpg", photo, format="MPO", save_all=True, append_images=[gains])
    tifffile.imwrite("layers.tif", photo, extratags=[(37724, "B", 4, b"8BIM")])
    for name in ("motion.jpg", "hdr.jpg", "layers.tif"):
        cli.fails(f"{DENOISE} {name} --in-place", name, "would lose")
        cli(f"{DENOISE} {name} --out-dir out", warns="left out")


def test_a_misnamed_file_keeps_its_format_in_place(cli):
    shutil.copy("photo.png", "photo.jpg")
    cli(f"{DENOISE} photo.jpg --in-place")
    assert Image.open("photo.jpg").format == "PNG"


@pytest.mark.parametrize("name", ["dual.dcm", "IM0001", "1.2.840.7"])
def test_dicom_never_becomes_a_tiff_unasked(cli, name):
    Path("in").mkdir()
    shutil.copy("cases/dual.dcm", f"in/{name}")
    if "dcm" not in name:
        cli.fails(f"{DENOISE} in/{name} --in-place --format tiff", name, "DICOM header")
    cli(f"{DENOISE} in --out-dir out")
    assert Path("out", name).read_bytes()[:132] == bytes(128) + b"DICM"
    cli(f"{DENOISE} in/{name} -o out.png", warns="DICOM header")


def test_a_folders_images_are_done_or_named(cli):
    Path("in").mkdir()
    for name in ("bare", "photo.png.bak"):
        shutil.copy("photo.png", f"in/{name}")
    Path("in/notes.txt").write_text("no image")
    cli(f"{DENOISE} in --out-dir out", warns="photo.png.bak")
    assert list(files_in("out")) == ["bare"]
    shutil.copy("cases/camera.hif", "in")
    result = cli.run(f"{DENOISE} in --in-place")
    assert result.exit_code == 1 and "camera.hif" in result.stderr and "1 of 2" in result.stderr


def test_make_does_or_names_every_file(gray):
    done = ["a.Jpg", "b.webp", "c.bmp", "d.pgm", "e.gif"]
    for name in [*done, "two words.png"]:
        write(f"in/{name}", gray[:24, :24])
    shutil.copy("cases/camera.hif", "in")
    folders = f"IN={Path('in').resolve()}", f"OUT={Path('out').resolve()}"
    make = ["make", "-C", ROOT, "batch", *folders, f"SPARSECLI={' '.join(COMMAND)}"]
    said = subprocess.run(make, check=True, capture_output=True, text=True).stderr
    assert sorted(files_in("out")) == done
    assert "left out camera.hif" in said and "left out two words.png" in said


def test_a_replaced_file_keeps_its_owner_and_attributes(cli):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    try:
        os.setxattr("gray.png", "user.rating", b"5")
        os.chown("gray.png", *owner)
    except (OSError, AttributeError):
        pytest.skip("this file system has no owners or extended attributes")
    os.utime("gray.png", (0, 0))
    cli(f"{DENOISE} gray.png --in-place")
    facts = Path("gray.png").stat()
    assert (facts.st_uid, facts.st_gid) == owner and facts.st_mtime > 0
    assert os.getxattr("gray.png", "user.rating") == b"5"


@pytest.mark.parametrize("line", [f"{DENOISE} photo.png -o", f"{DENOISE} --in-place", "info -o"])
def test_a_read_only_file_is_not_replaced(cli, line):
    Path("gray.png").chmod(0o444)
    Path("facts.txt").touch(0o444)
    tail = "facts.txt photo.png" if "info" in line else "gray.png"
    cli.fails(f"{line} {tail}", tail.split()[0], "read-only")


@pytest.mark.parametrize("wrapper", [[], ["nohup"]])
def test_a_hang_up_leaves_nothing_unless_it_is_ignored(gray, wrapper):
    tifffile.imwrite("movie.tif", noisy(np.stack([gray] * 40), 9))
    line = [*wrapper, *COMMAND, "denoise", "movie.tif", "--sigma=9", "-o", "out.tif"]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)

    def heed_hang_ups():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with subprocess.Popen(line, preexec_fn=heed_hang_ups, **quiet) as child:
        while not list(Path().glob(".*.part")) and child.poll() is None:
            time.sleep(0.002)
        child.send_signal(signal.SIGHUP)
    assert child.returncode == (0 if wrapper else 129)
    assert Path("out.tif").exists() == bool(wrapper) and not list(Path().glob(".*.part"))


def numeric_options():
    """Any value may mark no-data, so that option is not among them."""
    context, in_words = click.Context(main), {"gaussian", "motion", "size", "patch_size", "tree"}
    commands = {name: main.get_command(context, name) for name in COMMANDS}
    commands |= {f"classify {x}": each for x, each in commands.pop("classify").commands.items()}
    return [
        (name, max(option.opts, key=len))
        for name, command in commands.items()
        for option in command.params
        if option.name != "nodata"
        and (
            option.name in in_words or option.type.name.split()[0] in ("number", "float", "integer")
        )
    ]


NEEDS = {"encode": "-d atoms.npz", "decode": "-d atoms.npz", "compare": "gray.png"}
ABSURD = st.sampled_from(["nan", "inf", "-inf", "1e300", "-1e300", "1e39"]) | st.integers(
    10**39, 10**400
).map(str)


@pytest.mark.parametrize("command", sorted({name for name, _ in numeric_options()}))
@given(value=ABSURD)
def test_absurd_numbers_are_errors_of_usage(cli, command, value):
    for option in (option for name, option in numeric_options() if name == command):
        text = f"{value},0" if option == "--motion" else value
        result = cli.run(f"{command} {NEEDS.get(command, '')} gray.png {option}={text} -o out")
        assert result.exit_code == 2, (option, result.stderr)
        assert option in result.stderr and result.stderr.count("\n") == 1, result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "denoise --strength 1e6",
        "denoise --sigma 1e300%",
        "denoise --jobs 1000000",
        "deblur --gaussian 1e9",
        "inpaint --hot-pixels --dilate 1000000000",
        "learn --iterations 1000000000000",
        "learn --method unrolled --steps 100000",
        "extract --patch-size 99999999",
    ],
)
def test_a_number_without_a_unit_has_a_limit_of_its_own(cli, line):
    cli.fails(f"{line} gray.png -o out", line.split()[-2], "at most", status=2)
