import csv
import json
import shutil
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

import sparsecli
from helpers import ROOT, SAMPLES, json_lines, noisy, read, write
from sparsecli.recognition import ridge

TEXTURES = SAMPLES / "textures"
both_methods = pytest.mark.parametrize("method", ["pooled", "residual"])


@both_methods
def test_textures_are_told_apart(cli, method):
    model = cli(f"classify train {TEXTURES}/train --method {method} --jobs 1")
    assert model == cli(f"classify train {TEXTURES}/train --method {method} --jobs 2")
    Path("model.npz").write_bytes(model)
    facts = json.loads(cli(f"classify evaluate {TEXTURES}/test -m model.npz --json"))
    assert facts["accuracy"] == 1 and facts["confusion"] == (2 * np.eye(3)).tolist()
    shutil.copytree(TEXTURES / "test", "wrong")
    Path("wrong/brick/1.png").rename("wrong/grass/3.png")
    table = cli("classify evaluate wrong -m model.npz").decode().splitlines()
    assert "5 of 6" in table[0] and table[4].split() == ["grass", "1", "2", "0"]


@pytest.fixture
def examples():
    """In the order of their classes, as folders give them, so no batch is like the whole."""
    classes = np.arange(60) // 20
    return noisy(5 + np.eye(3, 12)[classes], 0.5), classes


@pytest.mark.parametrize("batches", [1, 4])
def test_the_regression_follows_its_formula(examples, batches, monkeypatch):
    monkeypatch.setattr(ridge, "_FEATURES_PER_TASK", 5)
    found = ridge.fit(iter(np.split(examples[0], batches)), examples[1], 3.0)
    for part, expected in zip(found, ridge.reference(*examples, 3.0), strict=True):
        assert_allclose(part, expected, atol=1e-4)


def test_leaving_one_out_equals_fitting_without_it(examples):
    features, classes = examples
    scores, amount = list(ridge.leave_one_out(features, classes))[7]
    for out in (0, 31, 59):
        weights, biases = ridge.reference(*(np.delete(x, out, axis=0) for x in examples), amount)
        assert_allclose(scores[out], features[out] @ weights + biases, atol=0.005)


def test_a_released_model_gives_the_probabilities_that_it_gave(coins):
    model = sparsecli.load(ROOT / "tests/released/v1/pooled.npz")
    found = [sparsecli.classify(coins[at : at + 12, at : at + 12], model)[1] for at in (0, 30, 60)]
    assert found == pytest.approx([0.995, 0.998, 0.997], abs=0.002)


def test_tiny_glyphs_are_read():
    digits = load_digits()
    model = sparsecli.train_classifier(digits.images[:600], digits.target[:600])
    found = [int(sparsecli.classify(image, model)[0]) for image in digits.images[600:900]]
    assert np.mean(found == digits.target[600:900]) > 0.93


@both_methods
def test_colour_alone_is_enough_at_any_size(method):
    def swatch(hue, seed):
        side = 20 + 17 * (seed % 4)
        return noisy(np.full((side, 2 * side, 3), hue), 0.05, seed)

    hues = {"warm": (0.6, 0.4, 0.3), "cold": (0.3, 0.45, 0.6)}
    pairs = [(swatch(hue, seed), name) for name, hue in hues.items() for seed in range(3)]
    model = sparsecli.train_classifier(*zip(*pairs, strict=True), method=method)
    assert [sparsecli.classify(swatch(hue, 7), model)[0] for hue in hues.values()] == list(hues)


def test_names_stay_text(cli):
    names = {"brick": '=HYPERLINK("a,b")', "grass": "@é\rx", "gravel": "plain"}
    for texture, name in names.items():
        shutil.copytree(TEXTURES / "train" / texture, Path("set", name))
    cli("classify train set -o model.npz")
    write("-1, 2.png", read(TEXTURES / "test/brick/1.png"))
    predict = f"classify predict -m model.npz -- '-1, 2.png' {TEXTURES}/test/grass/1.png"
    header, first, second = csv.reader(StringIO(cli(predict).decode(), newline=""))
    assert header == ["path", "label", "score"] and 1 / 3 < float(first[2]) <= 1
    assert [*first[:2], second[1]] == ["'-1, 2.png", "'" + names["brick"], "'" + names["grass"]]
    rows = json_lines(cli(predict.replace("--", "--json --", 1)).decode())
    assert [row["label"] for row in rows] == [names["brick"], names["grass"]]


def test_bad_folders_and_models_are_named(cli):
    shutil.copytree(TEXTURES / "train/brick", "set/brick")
    cli.fails("classify train set -o model.npz", "set", "at least 2")
    Path("set/empty").mkdir()
    cli.fails("classify train set -o model.npz", "empty", "no images")
    cli.fails("classify train absent -o model.npz", "absent")
    cli.fails("classify predict gray.png -m atoms.npz", "atoms.npz", "classify train")
