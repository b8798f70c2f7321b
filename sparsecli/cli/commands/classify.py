import csv
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path

import click
import numpy as np

import sparsecli
from sparsecli.api.classify import as_classifier, example_of
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.console import escape_controls
from sparsecli.cli.contents import input_image
from sparsecli.cli.folders import list_folder, visible_entries
from sparsecli.cli.inputs import STREAM, Input, is_folder
from sparsecli.cli.outputs import NPZ_FILE, Target, text_product
from sparsecli.cli.report import json_line
from sparsecli.cli.tasks import Request, notes
from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.io.archives import read_data, write_archive
from sparsecli.io.image import Page
from sparsecli.io.overviews import without_overviews
from sparsecli.recognition import METHODS, scorer_of, train_on
from sparsecli.recognition import predict as predict_with
from sparsecli.recognition.examples import Example

Prediction = tuple[Input, str, float]
_model = options.file("-m", "--model", help="A model from classify train.", required=True)


@options.command("sparsecli classify train examples/ -o model.npz", inputs="FOLDER")
@options.choice("method", METHODS, "Default: pooled. residual suits textures.")
def train(batch: Batch, method: str | None) -> None:
    """Learn from a folder that has a subfolder of images for each class."""
    folder, inputs = _list_examples(batch, least_classes=2)
    batch.combine(
        _read_example, partial(_train, method, batch.settings.seed), NPZ_FILE, inputs, folder
    )


@options.command("sparsecli classify predict photos/ -m model.npz -o labels.csv")
@_model
@options.as_json
def predict(batch: Batch, model: str, as_json: bool) -> None:
    """Label images, as CSV: path, label and the label's estimated probability."""
    task = partial(_predict, batch.load(model, _read_model))
    product = text_product(".json" if as_json else ".csv")
    batch.combine(task, _json_lines if as_json else _csv, product, batch.inputs(by_slice=True))


@options.command("sparsecli classify evaluate examples/ -m model.npz", inputs="FOLDER")
@_model
@options.as_json
def evaluate(batch: Batch, model: str, as_json: bool) -> None:
    """Give the accuracy and the confusion table on a folder like train's."""
    classifier = batch.load(model, _read_model)
    folder, inputs = _list_examples(batch, least_classes=1)
    finish = partial(_confusion_table, classifier.labels, as_json)
    product = text_product(".json" if as_json else ".txt")
    batch.combine(partial(_predict, classifier), finish, product, inputs, folder)


classify = click.Group(
    "classify",
    [train, predict, evaluate],
    help="Learn to recognise images, and label new ones.",
    epilog="""\b
Example:
  sparsecli classify train examples/ -o model.npz
  sparsecli classify predict photo.png -m model.npz""",
)


def _list_examples(batch: Batch, least_classes: int) -> tuple[Input, list[Input]]:
    """Return the folder and its images. The class is the first part of each one's relative name."""
    name, *others = batch.settings.names
    if name == STREAM and not others and not isinstance(piped := batch.inputs(by_slice=True), list):
        return Input(name, "stdin"), _piped_examples(batch, list(piped))
    if others or name == STREAM:
        raise OptionError("name one folder, which has a subfolder for each class")
    classes = [entry for entry in visible_entries(Path(name)) if is_folder(str(entry))]
    if len(classes) < least_classes:
        raise SparsecliError(
            f"{verbatim(name)}: found {len(classes)} of at least {least_classes} classes; "
            "put the images of each class in a subfolder"
        )
    inputs = []
    for folder in classes:
        if not (found := list_folder(folder, recursive=True)):
            raise SparsecliError(
                f"{verbatim(folder)}: this class has no images; add some, or remove it"
            )
        inputs += [replace(each, relative=f"{folder.name}/{each.relative}") for each in found]
    if loose := list_folder(name, recursive=False):
        batch.console.warn(f"{name}: left out {len(loose)} images that are in no class's subfolder")
    return Input(name, f"{Path(name).resolve().name}.folder"), inputs


def _piped_examples(batch: Batch, inputs: list[Input]) -> list[Input]:
    """Return a tar stream's images as a folder gives them. It may hold the folder itself."""
    images = [each for each in inputs if not each.problem]
    while len(set(map(_class_of, images))) == 1 and any(x.relative.count("/") > 1 for x in images):
        images = [replace(each, relative=each.relative.partition("/")[2]) for each in images]
    if loose := sum("/" not in each.relative for each in images):
        batch.console.warn(f"left out {loose} images that are in no class's subfolder")
    images = sorted((x for x in images if "/" in x.relative), key=lambda x: x.relative.split("/"))
    if not images and not any(each.problem for each in inputs):
        raise SparsecliError("the tar stream has no subfolder of images for any class")
    return images + [each for each in inputs if each.problem]


def _class_of(source: Input) -> str:
    return source.relative.partition("/")[0]


def _read_page(request: Request) -> Page:
    first, *others = without_overviews(input_image(request)).pages
    if others:
        notes().warn("only the first page was looked at")
    return first


def _read_example(request: Request) -> tuple[Example, str]:
    return example_of(_read_page(request)), _class_of(request.source)


def _train(method: str | None, seed: int, files: Iterator[tuple[Example, str]], _: Target) -> bytes:
    examples, labels = zip(*files, strict=True)
    return write_archive(train_on(list(examples), labels, method, seed))


def _read_model(data: bytes) -> sparsecli.Classifier:
    model = as_classifier(read_data(data))
    scorer_of(model)  # A damaged model is refused once, before any image is read.
    return model


def _predict(model: sparsecli.Classifier, request: Request) -> Prediction:
    label, score = predict_with(model, example_of(_read_page(request)))
    notes().found(label=label, score=score)
    return request.source, label, score


def _json_lines(predictions: Iterator[Prediction], _: Target) -> str:
    return "".join(
        json_line({"path": source.name, "label": label, "score": score})
        for source, label, score in predictions
    )


def _as_text(cell: str) -> str:
    """Return the cell, quoted if it starts like a formula, which a spreadsheet would run."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _csv(predictions: Iterator[Prediction], _: Target) -> str:
    rows = (
        (_as_text(source.name), _as_text(label), f"{score:.4f}")
        for source, label, score in predictions
    )
    return "".join(map(_csv_line, [("path", "label", "score"), *rows]))


def _csv_line(cells: tuple[str, ...]) -> str:
    line = StringIO()
    # The writer quotes both kinds of line break only if its own lines end in both.
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def _confusion_table(
    known: tuple[str, ...], as_json: bool, predictions: Iterator[Prediction], _: Target
) -> str:
    pairs = [(_class_of(source), label) for source, label, _ in predictions]
    unknown = sorted({true for true, _ in pairs} - set(known))
    if unknown:
        notes().warn(f"the model has never seen the classes {verbatim(', '.join(unknown))}")
    labels = [*known, *unknown]
    numbers = {label: number for number, label in enumerate(labels)}
    counts = np.zeros((len(labels), len(labels)), int)
    for true, predicted in pairs:
        counts[numbers[true], numbers[predicted]] += 1
    accuracy = counts.trace() / len(pairs)
    if as_json:
        facts = {"accuracy": accuracy, "images": len(pairs), "labels": labels, "confusion": counts}
        return json_line(facts)
    names = list(map(escape_controls, labels))
    rows = [
        ["true \\ predicted", *names],
        *([name, *map(str, row)] for name, row in zip(names, counts, strict=True)),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ("  ".join(map(str.rjust, row, widths)) + "\n" for row in rows)
    return f"accuracy {accuracy:.2%}: {counts.trace()} of {len(pairs)} images\n\n{''.join(table)}"
