import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import sparsecli
from helpers import ROOT, SAMPLES, files_in, read, write
from sparsecli.cli.main import main

settings.register_profile(
    "quick",
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


class Cli:
    """Runs command lines in this process, which spares each test the imports."""

    def run(self, line, stdin=b""):
        return CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)

    def __call__(self, pipeline, stdin=b"", warns=None):
        """Must succeed, and print nothing but the expected warning. Gives standard output."""
        said = ""
        for line in pipeline.split(" | "):
            result = self.run(line, stdin)
            assert result.exit_code == 0, result.stderr
            stdin, said = result.stdout_bytes, said + result.stderr
        assert (warns in said and said.count("\n") == 1) if warns else not said, said
        return stdin

    def fails(self, line, *words, status=1, stdin=b""):
        """Must fail with one line that has the words, and leave every file as it was."""
        before, result = files_in("."), self.run(line, stdin)
        assert result.exit_code == status, result.stderr
        assert result.stderr.count("\n") == 1 and "unexpected" not in result.stderr, result.stderr
        assert all(word in result.stderr for word in words), result.stderr
        assert not result.stdout_bytes and files_in(".") == before


@pytest.fixture
def cli(tmp_path, monkeypatch, photo, gray, dictionary):
    """In a folder that holds photo.png, gray.png and atoms.npz."""
    monkeypatch.chdir(tmp_path)
    write("photo.png", photo)
    write("gray.png", gray)
    sparsecli.save("atoms.npz", dictionary)
    return Cli()


def frozen(array):
    """So that any function which changes its input fails its tests."""
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array


@pytest.fixture(scope="session")
def photo():
    return frozen(read(SAMPLES / "photos/astronaut.png")[60:156, 100:220])


@pytest.fixture(scope="session")
def gray():
    return frozen(read(SAMPLES / "photos/cameraman.png")[40:168, 70:214])


@pytest.fixture(scope="session")
def coins():
    """No shipped model was trained on this, or on `tissue`."""
    return frozen(read(SAMPLES / "unseen/coins.png")[90:234, 120:288])


@pytest.fixture(scope="session")
def tissue():
    return frozen(read(SAMPLES / "unseen/immunohistochemistry.png")[:96, :120])


@pytest.fixture(scope="session")
def patches(gray):
    return frozen(sparsecli.preprocess(sparsecli.extract(gray, count=3000)).patches)


@pytest.fixture(scope="session")
def dictionary():
    photos = (read(path) for path in sorted((SAMPLES / "photos").iterdir()))
    return sparsecli.learn(photos, color_space="gray", n_atoms=128, count=20000, iterations=40)


@pytest.fixture(scope="session")
def atoms(dictionary):
    return frozen(dictionary.atoms)


@pytest.fixture(scope="session")
def public_data():
    folder = ROOT / Path(os.environ.get("SPARSECLI_DATA", "../shared/data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("SPARSECLI_DATA names no folder")
    return folder
