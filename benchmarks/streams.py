"""Images larger than memory, one volume on a cluster, and folders through pipes."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import zarr
from distributed import Client

from benchmarks.data import images, write_folder
from benchmarks.measuring import duration, program, race, run, scratch, table, time_and_peak

# Each has its shape and its chunks.
LARGE = {
    "volume": ((512, 2048, 2048), (64, 256, 256)),
    "plane": ((30_000, 30_000), (1024, 1024)),
}
STAGES = ("degrade --noise 15", "denoise", "upscale")
_LOCAL = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"


def _write_zarr(name: str, shape: tuple[int, ...], chunks: tuple[int, ...]) -> None:
    """Write a photograph, tiled and drifting along Z, in 16 bits with noise."""
    scale = [{"type": "scale", "scale": [1.0] * len(shape)}]
    multiscale = {
        "axes": [{"name": axis, "type": "space"} for axis in "zyx"[-len(shape) :]],
        "datasets": [{"path": "0", "coordinateTransformations": scale}],
    }
    group = zarr.create_group(
        name, attributes={"ome": {"version": "0.5", "multiscales": [multiscale]}}
    )
    array = group.create_array("0", shape=shape, chunks=chunks, dtype="uint16")
    photo = np.tile(images("kodak24")[0][..., 1], (8, 8)).astype(np.float32) * 4 + 200
    planes = [
        photo[at:, at:][: chunks[-2], : chunks[-1]]
        for at in range(chunks[0] if len(shape) > 2 else 1)
    ]
    chunk = np.random.default_rng(0).normal(planes, 30).reshape(chunks).astype(np.uint16)
    for place in np.ndindex(array.cdata_shape):
        sides = (
            min(size, side - at * size) for at, size, side in zip(place, chunks, shape, strict=True)
        )
        array.blocks[place] = chunk[tuple(map(slice, sides))]


def _large() -> Iterator[list[object]]:
    for name, (shape, chunks) in LARGE.items():
        _write_zarr(f"{name}.zarr", shape, chunks)
        for options in ("--noise 20", "--gaussian 1 --downscale 2"):
            seconds, peak = time_and_peak(f"degrade {name}.zarr {options} -o out.zarr", once=True)
            yield [
                "×".join(map("{:,}".format, shape)),
                f"`{options}`",
                duration(seconds),
                f"{peak:,.0f} MB",
            ]
        shutil.rmtree(f"{name}.zarr")


@contextmanager
def _cluster(workers: int) -> Iterator[str]:
    """Give the address of a scheduler with so many workers of one thread."""
    with ExitStack() as cleanup:

        def start(words: str) -> None:
            line = [sys.executable, "-m", "dask", *f"{words} {_LOCAL}".split()]
            cleanup.callback(subprocess.Popen(line, stderr=subprocess.DEVNULL).kill)

        start(f"scheduler --port 0 --scheduler-file {(file := Path(f'{workers}.json'))}")
        while not file.exists() or not file.read_text():
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        for _ in range(workers):
            start(f"worker {address} --nthreads 1 --no-nanny")
        with Client(address) as client:
            client.wait_for_workers(workers)
        yield address


def _workers() -> Iterator[list[object]]:
    _write_zarr("stack.zarr", (80, 512, 512), (8, 512, 512))
    line = "denoise stack.zarr -o out.zarr"
    with _cluster(1) as one, _cluster(2) as two:
        found = race(
            *(
                lambda x=x: run(f"{line} {x}")
                for x in (f"--scheduler {one}", f"--scheduler {two}", "-j2")
            )
        )
    for name, each in zip(
        ("One worker", "Two workers", "Two threads, no cluster"), found, strict=True
    ):
        yield [name, duration(each.seconds), f"{found[0].seconds / each.seconds:.2f}×"]


def _pipes() -> Iterator[list[object]]:
    photos = images("kodak24")
    write_folder("0", (photos[at % len(photos)][at : at + 96, at : at + 96] for at in range(200)))

    def through_folders() -> None:
        for number, stage in enumerate(STAGES):
            run(f"{stage} {number} --out-dir {number + 1} --force -q")

    lines = [" ".join(program(f"{stage} -q")) for stage in STAGES]
    pipe = f"{lines[0]} 0 | {lines[1]} | {lines[2]} --out-dir piped --force"
    folders, piped = race(through_folders, lambda: subprocess.run(pipe, shell=True, check=True))
    yield [duration(folders.seconds), duration(piped.seconds)]


def main() -> None:
    with scratch():
        table("Three stages on 200 pictures", "Through folders | In a pipe", _pipes())
        table("One volume on a cluster", "On | Time | Speed", _workers())
        table("Larger than memory", "OME-Zarr | `degrade` | Time | Peak memory", _large())
