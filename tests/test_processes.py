"""What only a real process shows: pipes, terminals, signals and a failing disk."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from helpers import COMMAND, ROOT, SAMPLES, as_bytes, files_in, noisy, process, write

EVERY_COMMAND = [
    "denoise gray.png --sigma 5",
    "inpaint gray.png --mask gray.png",
    "upscale gray.png",
    "deblur gray.png --disk 1 --sigma 2",
    "classify predict gray.png -m " + str(ROOT / "tests/released/v1/pooled.npz"),
    "extract gray.png --count 500",
    "preprocess gray.png",
    "learn gray.png --atoms 16 --iterations 2",
    "encode gray.png -d atoms.npz",
    "decode codes.npz -d atoms.npz",
    "show atoms.npz",
    "info atoms.npz",
    "degrade gray.png --noise 5",
    "compare gray.png gray.png",
]
every_command = pytest.mark.parametrize("line", EVERY_COMMAND, ids=lambda line: line.split()[0])


@pytest.fixture
def ready(cli):
    cli("encode gray.png -d atoms.npz -o codes.npz")


def test_help_imports_nothing_heavy():
    script = "import sys, sparsecli.cli.main; print({'numpy', 'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"
    assert b"denoise" in process("--help").stdout


@every_command
def test_a_closed_pipe_is_silent(ready, line):
    reader, writer = os.pipe()
    os.close(reader)
    result = process(*line.split(), stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@every_command
def test_the_old_output_survives_a_disk_that_fills(ready, line):
    def allow_ten_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    assert process(*line.split(), "-o", "out").returncode == 0
    before = files_in(".")
    result = process(*line.split(), "-o", "out", preexec_fn=allow_ten_bytes)
    assert (result.returncode, result.stderr) == (1, b"sparsecli: out: file too large\n")
    assert files_in(".") == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named(cli):
    with Path("/dev/full").open("wb") as full:
        result = process("show", "atoms.npz", stdout=full)
    assert result.returncode == 1
    assert (
        result.stderr == b"sparsecli: standard output: no space left on device; free some space\n"
    )


def test_a_read_only_folder_is_named(cli):
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if powerless and (
        not shutil.which("setpriv") or subprocess.run([*powerless, "true"]).returncode
    ):
        pytest.skip("root can write anywhere")
    write("locked/out.png", np.zeros((2, 2), np.uint8))
    Path("locked").chmod(0o555)
    before, line = files_in("locked"), ["show", "atoms.npz", "-o", "locked/out.png"]
    result = subprocess.run([*powerless, *COMMAND, *line], capture_output=True)
    assert result.returncode == 1 and b"locked/out.png: permission denied" in result.stderr
    assert files_in("locked") == before


def test_named_pipes_and_devices_are_written_through(cli):
    os.mkfifo("pipe")
    with subprocess.Popen([*COMMAND, "show", "atoms.npz", "-o", "pipe"]):
        assert Path("pipe").read_bytes() == cli("show atoms.npz")
    assert Path("pipe").is_fifo()
    assert process(
        "show", "/dev/stdin", "-o", "/dev/stdout", input=Path("atoms.npz").read_bytes()
    ).stdout == cli("show atoms.npz")


def on_terminal(*words, streams):
    """The status, and what appeared on a terminal that has the named streams."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    settings = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": terminal}
    with subprocess.Popen(
        [*COMMAND, *words], **settings | dict.fromkeys(streams, terminal)
    ) as child:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while block := os.read(screen, 4096):
                shown += block
    os.close(screen)
    return child.returncode, shown


def test_a_terminal_gives_no_input_and_gets_no_binary_data(cli):
    for words, stream, cause in (
        (["denoise"], "stdin", b"no input"),
        (["show", "atoms.npz"], "stdout", b"-o FILE"),
    ):
        status, shown = on_terminal(*words, streams=[stream])
        assert status == 2 and cause in shown


def test_a_terminal_shows_the_objective_unless_quiet(cli):
    learn = ["learn", "gray.png", "--iterations", "600", "-o", "out.npz"]
    assert b"objective=" in on_terminal(*learn, streams=[])[1]
    assert on_terminal(*learn, "--quiet", streams=[]) == (0, b"")


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_an_interrupted_batch_can_be_finished(cli, gray, sent, status):
    for number in range(40):
        write(f"in/{number:02}.png", as_bytes(noisy(gray, 20, number)))
    cli("denoise in --sigma 9 --out-dir whole")
    with subprocess.Popen(
        [*COMMAND, "denoise", "in", "--sigma=9", "--out-dir", "out", "-j2"], stderr=subprocess.PIPE
    ) as child:
        while not Path("out/01.png").exists() and child.poll() is None:
            time.sleep(0.002)
        child.send_signal(sent)
        assert (child.communicate()[1], child.returncode) == (b"", status)

    def outputs():
        drafts_may_stay = sent == signal.SIGKILL
        return {
            x: data for x, data in files_in("out").items() if not (drafts_may_stay and x[0] == ".")
        }

    assert outputs().items() < files_in("whole").items()
    cli("denoise in --sigma 9 --out-dir out --skip-existing")
    assert outputs() == files_in("whole")


# Sends signals at the worst moment: just as a draft is about to take the output's name.
SIGNAL_AT_RENAME = """
import os, signal, sys, time
from sparsecli.cli.main import run

signals = [signal.SIGTERM] * int(sys.argv.pop())

def interfere(event, arguments):
    if event in ("os.rename", "os.remove") and signals:
        os.kill(os.getpid(), signals.pop())
    while event == "os.rename" and os.path.exists(arguments[0]):
        time.sleep(0.01)

def leave_slowly(status, leave=os._exit):
    time.sleep(0.3)
    leave(status)

os._exit = leave_slowly
sys.addaudithook(interfere)
run()
"""


@pytest.mark.parametrize("signals", ["1", "2"])
def test_a_signal_during_a_write_leaves_no_trace(cli, signals):
    before = files_in(".")
    line = [sys.executable, "-B", "-c", SIGNAL_AT_RENAME, "show", "atoms.npz", "-o", "out.png"]
    result = subprocess.run([*line, signals], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (143, b"")
    assert files_in(".") == before


def test_the_makefile_rebuilds_only_what_changed(tmp_path):
    shutil.copytree(SAMPLES / "textures/train/brick", tmp_path / "in")
    make = ["make", "-j2", "-C", ROOT, "batch", f"IN={tmp_path}/in", f"OUT={tmp_path}/out"]

    def times():
        subprocess.run([*make, f"SPARSECLI={' '.join(COMMAND)}"], check=True, capture_output=True)
        return {path.name: path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}

    first = times()
    (tmp_path / "in/2.png").touch()
    assert len(first) == 4 and dict(times().items() - first.items()).keys() == {"2.png"}


def test_the_shell_completes_commands_and_options():
    for words, expected in (("sparsecli de", b"denoise"), ("sparsecli denoise --si", b"--sigma")):
        asking = {"_SPARSECLI_COMPLETE": "bash_complete", "COMP_WORDS": words}
        asking["COMP_CWORD"] = str(words.count(" "))
        assert expected in process(env=os.environ | asking).stdout


def test_the_program_limits_each_kind_of_blas_before_loading_it():
    script = "import os; from sparsecli.cli.process import take_over; "
    script += "take_over(lambda: os.system('env'))"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True).stdout.split()
    assert {b"MKL_NUM_THREADS=1", b"VECLIB_MAXIMUM_THREADS=1"} <= set(printed)
