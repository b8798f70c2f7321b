"""The cache of compiled kernels, on a kernel small enough to compile many times."""

import os
import sys
from importlib import import_module

import pytest

from helpers import process

HEADER = "from sparsecli.runtime.compiling import inlined, kernel\n"
SOURCES = {
    "toy_constant": "STEP = 1",
    "toy_helper": HEADER
    + "from toy_constant import (\nSTEP)\n@inlined\ndef up(x): return x + STEP",
    "toy_loop": HEADER + "from toy_helper import up\n@kernel\ndef run(x): return up(x)",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """As a new process would: gives the result, and whether it came from the cache."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    for name, text in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(text)

    def fresh():
        import_module("sparsecli.runtime.compiling")._fingerprint.cache_clear()
        for name in SOURCES:
            sys.modules.pop(name, None)
        loop = import_module("toy_loop").run
        return loop(10), bool(loop.stats.cache_hits)

    return fresh


def test_a_change_to_what_was_inlined_is_noticed(run, tmp_path):
    assert [run(), run()] == [(11, False), (11, True)]
    (tmp_path / "toy_constant.py").write_text("STEP = 2")
    assert [run(), run()] == [(12, False), (12, True)]


def test_a_damaged_cache_heals(run, tmp_path):
    run()
    [file] = tmp_path.rglob("*.nb?")
    whole = file.read_bytes()
    for damaged in (b"", whole[:500], whole[:500] + bytes(500) + whole[1000:]):
        file.write_bytes(damaged)
        assert [run(), run()] == [(11, False), (11, True)]


def test_a_disabled_compiler_is_explained(cli):
    result = process("denoise", "gray.png", env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert result.returncode == 1
    assert result.stderr.count(b"\n") == 1 and b"unset NUMBA_DISABLE_JIT" in result.stderr
