from collections.abc import Iterable

from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.pixels import as_image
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
        return train_on([Example.of(as_image(image)) for image in images], labels, method, seed)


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
        return predict(as_classifier(model), Example.of(as_image(image)))
