"""Batches on a real Dask scheduler and worker processes, all on 127.0.0.1."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from helpers import COMMAND, as_bytes, files_in, noisy, process, write
from libraries import write_zarr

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
        local = LOCAL[2:] if "--listen-address" in words else LOCAL
        line = [sys.executable, "-m", "dask", *words, *local]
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


def test_one_volume_is_shared_out_in_blocks_and_outlives_a_worker(cli, cluster, gray):
    volume = as_bytes(noisy(np.stack([gray[:32, :32]] * 320), 20))
    write_zarr("in.zarr", volume, "zyx")
    cluster.add_workers(2)
    remote = [*COMMAND, *"denoise in.zarr -o remote.zarr --scheduler".split(), cluster.address]
    with distributed.Client(cluster.address) as client, subprocess.Popen(remote) as child:
        while not all(
            any("block" in str(x) for x in keys) for keys in client.processing().values()
        ):
            assert child.poll() is None
            time.sleep(0.01)
        cluster.processes[1].kill()
        assert not Path("remote.zarr").exists() and child.wait(120) == 0
    cli("denoise in.zarr -o local.zarr")
    assert files_in("remote.zarr") == files_in("local.zarr")
    for line in (
        "deblur gray.png --gaussian 1",
        "upscale photo.png",
        "inpaint gray.png --mask-color #c8c8c8",
    ):
        assert cli(f"{line} -q --scheduler {cluster.address}") == cli(f"{line} -q")


class Relay:
    """A slow network: it passes 100 KB a second each way, over all of its connections together."""

    def __init__(self, port):
        self.port, self.answered, self.broken = port, 0, False
        self.server = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        up, down = threading.Lock(), threading.Lock()
        while self.server.fileno() >= 0:
            with suppress(OSError):
                near = self.server.accept()[0]
                far = socket.create_connection(("127.0.0.1", self.port))
                for ends in ((near, far, up, False), (far, near, down, True)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink, wire, answers):
        with suppress(OSError):
            while (block := source.recv(5000)) and not self.broken:
                with wire:
                    time.sleep(len(block) / 100_000)
                    self.answered += answers * len(block)
                time.sleep(0.001)  # Lets another connection have the wire.
                sink.sendall(block)
        self.cut(sink)

    def cut(self, end):
        with suppress(OSError), end:
            end.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay():
    made = []
    yield lambda port: made.append(Relay(port)) or made[-1]
    for each in made:
        each.cut(each.server)


def test_results_come_through_a_slow_network_though_a_worker_is_lost(cli, cluster, relay):
    """The client is far from the scheduler, and so is the worker that dies while it sends."""
    for number in range(2):
        write(f"in/{number}.png", as_bytes(noisy(np.full((80, 80, 3), 128), 60, number)))
    line = "upscale in --scale 4 --format npy --out-dir"
    cli(f"{line} local")
    assert Path("local/0.npy").stat().st_size > 300_000
    with socket.create_server(("127.0.0.1", 0)) as spare:
        to_worker = relay(spare.getsockname()[1])
    far = ["--listen-address", f"tcp://127.0.0.1:{to_worker.port}"]
    cluster.add_workers(1, *far, "--contact-address", to_worker.address)
    to_scheduler = relay(int(cluster.address.rpartition(":")[2]))
    remote = [*COMMAND, *line.split(), "remote", "--scheduler", to_scheduler.address]
    with subprocess.Popen(remote, stderr=subprocess.PIPE) as child:
        try:
            while to_worker.answered < 50_000 and child.poll() is None:
                time.sleep(0.01)
            cluster.processes[1].kill()
            to_worker.broken = True
            assert not Path("remote").exists()
            cluster.add_workers(1)
            assert (child.communicate(timeout=90)[1], child.returncode) == (b"", 0)
        finally:
            child.kill()
    assert files_in("remote") == files_in("local")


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
