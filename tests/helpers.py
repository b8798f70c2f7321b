"""What several test files need."""

import json
import subprocess
import sys
import zlib
from io import BytesIO
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import sparsecli

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_images"
CASES = ROOT / "tests/cases"
COMMAND = [sys.executable, "-m", "sparsecli"]


def read(path):
    with Image.open(path) as image:
        return np.array(image)


def stack_case(name):
    """Its path, its values and its truth."""
    path, truth = (CASES / f"stacks/{name}{end}.tif" for end in ("", "-truth"))
    return path, *(tifffile.imread(each).astype(np.float32) for each in (path, truth))


def write(path, array, **settings):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **settings)


def psnr(first, second, peak=255):
    return 10 * np.log10(peak**2 / np.mean((np.float64(first) - second) ** 2))


def noisy(image, sigma, seed=0):
    return (image + sigma * np.random.default_rng(seed).standard_normal(image.shape)).astype("f")


def as_bytes(image):
    return np.clip(np.rint(image), 0, 255).astype(np.uint8)


def unit_rows(count, features, seed=0):
    rows = np.random.default_rng(seed).standard_normal((count, features))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def coded(rows, atoms, **options):
    return sparsecli.encode(rows, atoms, **options).toarray().astype(float)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def process(*words, **settings):
    """The real program, in a process of its own."""
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 200} | settings
    if "input" not in settings:
        settings.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([*COMMAND, *map(str, words)], **settings)


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def png_chunks(data):
    start = 8 if data.startswith(b"\x89PNG") else len(data)
    while start < len(data):
        end = start + 8 + int.from_bytes(data[start : start + 4])
        yield data[start + 4 : start + 8].decode(), data[start + 8 : end]
        start = end + 4


def with_chunks(png, *chunks):
    """Each is a name and a body. They go after the header."""
    packed = (
        len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)
        for name, body in chunks
    )
    return png[:33] + b"".join(packed) + png[33:]


def with_segments(jpeg, *segments):
    """Each is the number of an APP marker and a body."""
    packed = (bytes([255, 224 + at]) + (len(x) + 2).to_bytes(2) + x for at, x in segments)
    return jpeg[:2] + b"".join(packed) + jpeg[2:]


def as_file(array, format, **settings):
    Image.fromarray(array).save(file := BytesIO(), format, **settings)
    return file.getvalue()
