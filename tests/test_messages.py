"""An option is a keyword in Python and a flag on the command line."""

import ast
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsecli
from helpers import ROOT, write
from sparsecli.errors import verbatim, with_flags, with_keywords


def test_an_error_names_the_keyword_or_the_flag(cli, patches, atoms):
    with pytest.raises(sparsecli.SparsecliError, match=r"^`max_error` must be"):
        sparsecli.encode(patches, atoms, max_error=-1)
    cli.fails("encode gray.png -d atoms.npz --max-error -1", " --max-error must be", status=2)


def test_a_warning_names_the_keyword_or_the_flag(cli, patches, atoms):
    with pytest.warns(sparsecli.SparsecliWarning, match="`iterations`"):
        sparsecli.encode(patches, atoms, solver="ista", lam=0.1, iterations=2)
    line = "encode gray.png -d atoms.npz --solver ista --lambda 0.1 --iterations 2 --report log"
    cli(line, warns=" --iterations ")
    assert " --iterations " in Path("log").read_text()


def test_values_are_spelled_as_they_are_typed():
    message = "`lam`, `n_atoms=3`, `method='ksvd'`, `invert_mask=True`"
    assert with_flags(message) == "--lambda, --atoms 3, --method ksvd, --invert-mask"


@given(st.text("`a='"))
def test_other_peoples_text_is_never_rewritten(text):
    message = f"{verbatim(text)}`lam`{verbatim(text)}"
    assert with_flags(message) == f"{text}--lambda{text}"
    assert with_keywords(message) == f"{text}`lam`{text}"


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("info `lam`.txt", 1),
        ("encode gray.png -d `lam`.png", 1),
        ("inpaint gray.png --mask `lam`.png", 1),
        ("inpaint photo.png --mask-color `lam`", 2),
        ("degrade `lam`.png --noise 1 -o `lam`.png", 2),
        ("degrade gray.png --noise `lam`", 2),
    ],
)
def test_names_with_backticks_are_shown_as_they_are(cli, photo, line, status):
    write("`lam`.png", photo)
    cli.fails(line, "`lam`", status=status)


def test_no_flag_is_spelled_out_below_the_command_line():
    for path in (ROOT / "sparsecli").rglob("*.py"):
        if "cli" not in path.relative_to(ROOT).parts:
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [x.value for x in nodes if isinstance(x, ast.Constant) and x not in docstrings]
            assert not re.search(r"--[a-z]", str(texts)), path
