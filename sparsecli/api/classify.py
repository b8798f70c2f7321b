from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from sparsecli.api.planes import Planes
from sparsecli.errors import SparsecliError
from sparsecli.io.conversions import as_shown, flatten_alpha, to_depth
from sparsecli.io.image import Page
from sparsecli.io.nodata import nodata_mask
from sparsecli.patches.rasters import Raster
from sparsecli.recognition import predict, train_on
from sparsecli.recognition.examples import Example
from sparsecli.records.kinds import Classifier
from sparsecli.runtime.parallel import threads


def train_classifier(
    images: Iterable[NDArray],
    labels: Iterable[object],
    *,
    method: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Classifier:
    """Learn to tell classes of images apart. Settings are chosen by validation.

    Parameters
    ----------
    images : iterable of (height, width) or (height, width, 3) arrays
        Grey or RGB, of any sizes. Integers are divided by their type's range.
    labels : iterable
        One for each image, of at least two kinds. They are kept as text.
    method : "pooled" or "residual", optional
        "pooled", the default, suits shapes and textures, and "residual" textures.
    seed : int
        For the choice of patches and of the examples that are held out.
    jobs : int, optional
        The number of threads. It never changes the result.

    Returns
    -------
    Classifier
        For `classify` and `save`.

    Examples
    --------
    >>> stripes = np.tile([0.0, 1.0], (8, 4))
    >>> sparsecli.train_classifier([stripes, stripes.T], ["upright", "level"]).labels
    ('level', 'upright')
    """
    with threads(jobs):
        return train_on(list(map(_example, images)), labels, method, seed)


def _example(image: Any) -> Example:
    first, *others = Planes.of(image, None).image.pages
    if others:
        raise SparsecliError("the array is a stack; classify one plane at a time")
    return example_of(first)


def example_of(page: Page) -> Example:
    """Return what a viewer shows of the page, with any gaps filled."""
    page = as_shown(to_depth(page, "16") if page.storage.white else page)
    return Example.of(Raster.of(flatten_alpha(page)).without(nodata_mask(page)).filled().values)


def as_classifier(model: object) -> Classifier:
    if not isinstance(model, Classifier):
        kind = getattr(model, "kind", "an array")
        raise SparsecliError(f"a model from classify train is wanted, not {kind}")
    return model


def classify(image: NDArray, model: Classifier, *, jobs: int | None = None) -> tuple[str, float]:
    """Tell which of a model's classes an image is in.

    Parameters
    ----------
    image : (height, width) or (height, width, 3) array
        Of any size, in the units that the model was trained on.
    model : Classifier
        From `train_classifier`, or from `load`.
    jobs : int, optional
        The number of threads. It never changes the result.

    Returns
    -------
    label : str
        The likeliest one.
    probability : float
        Its estimated probability, from 0 to 1.

    Examples
    --------
    >>> stripes = np.tile([0.0, 1.0], (8, 4))
    >>> model = sparsecli.train_classifier([stripes, stripes.T] * 2, ["upright", "level"] * 2)
    >>> sparsecli.classify(0.9 * stripes.T, model)
    ('level', 0.9...)
    """
    with threads(jobs):
        return predict(as_classifier(model), _example(image))
