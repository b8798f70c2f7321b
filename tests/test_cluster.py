"""Batches on a real Dask scheduler and worker processes, all on 127.0.0.1."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from helpers import COMMAND, as_bytes, files_in, noisy, process, write

distributed = pytest.importorskip("distributed")
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, home):
        self.home, self.processes = home, []
        self.start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        while not (file := home / "scheduler.json").exists() or not file.read_text():
            assert self.processes[0].poll() is None
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def start(self, *words):
        """In a folder of its own, so that no relative name of the batch means anything."""
        line = [sys.executable, "-m", "dask", *words, *LOCAL]
        self.processes.append(subprocess.Popen(line, cwd=self.home, stderr=subprocess.DEVNULL))

    def add_workers(self, count, *options):
        for _ in range(count):
            self.start("worker", self.address, "--nthreads", "1", "--no-nanny", *options)
        with distributed.Client(self.address) as client:
            client.wait_for_workers(count, timeout=60)


@pytest.fixture
def cluster(tmp_path_factory):
    yield (running := Cluster(tmp_path_factory.mktemp("cluster")))
    for each in running.processes:
        each.kill()
        each.wait()


def test_outputs_equal_a_local_run_though_a_worker_is_killed(cli, cluster, gray):
    for number in range(30):
        write(f"in/{number:02}.png", as_bytes(noisy(gray, 20, number)))
        write(f"masks/{number:02}.png", noisy(gray * 0, 1, number) > 1)
    Path("in/empty.png").touch()
    cluster.add_workers(2)
    line = "inpaint in --mask masks -d atoms.npz --out-dir"
    assert cli.run(f"{line} local").exit_code == 1
    remote = [*COMMAND, *line.split(), "remote", "--scheduler", cluster.address]
    with subprocess.Popen(remote, stderr=subprocess.PIPE) as child:
        while not Path("remote/02.png").exists() and child.poll() is None:
            time.sleep(0.002)
        cluster.processes[1].kill()
        assert len(list(Path("remote").glob("*.png"))) < 30
        assert child.communicate(timeout=120)[1].count(b"\n") == 2
    assert files_in("remote") == files_in("local") and child.returncode == 1
    for line in ("extract gray.png photo.png --count 99", "denoise photo.png --sigma 9"):
        assert process(*line.split(), "--scheduler", cluster.address).stdout == cli(line)


def test_no_workers_and_workers_of_another_version(cli, cluster, monkeypatch):
    monkeypatch.setattr("sparsecli.cli.cluster._SECONDS_WITHOUT_WORKERS", 0.5)
    line = f"denoise gray.png -o out.png --scheduler {cluster.address}"
    cli.fails(line, cluster.address, "no workers")
    cluster.add_workers(1, "--preload", "import sparsecli; sparsecli.__version__ = '0.0.1'")
    cli.fails(line, "sparsecli 0.0.1", "same version")


def test_an_unreachable_scheduler(cli, monkeypatch):
    monkeypatch.setattr("sparsecli.cli.cluster._SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        cli.fails(f"denoise gray.png -o out.png --scheduler {address}", "cannot reach", address)
