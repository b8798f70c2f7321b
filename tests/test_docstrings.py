"""The examples in the docstrings of the public functions run, and print what they show."""

import doctest
import inspect
import re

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


FUNCTIONS = [name for name in sparsecli.__all__ if name.islower()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_described_and_there_is_an_example(name):
    function = getattr(sparsecli, name)
    prose, marker, _ = function.__doc__.partition(">>>")
    assert marker and set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", prose))
