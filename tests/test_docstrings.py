"""The examples in the docstrings of the public functions run, and print what they show."""

import doctest

import numpy as np
import pytest

import sparsecli


@pytest.mark.parametrize("name", sparsecli.__all__)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    names = {"np": np, "sparsecli": sparsecli}
    for example in doctest.DocTestFinder().find(getattr(sparsecli, name), name, globs=names):
        assert not runner.run(example).failed
