"""Facts about patches, dictionaries, models, codes and classifiers, as plain JSON values."""

from typing import Any

import numpy as np

from sparsecli.records.kinds import Classifier, Codes, Dictionary, Layout, Matrix, Model, Patches
from sparsecli.runtime.parallel import spans

Facts = dict[str, Any]


def summary(item: Layout) -> Facts:
    facts: Facts = {"kind": item.kind}
    if isinstance(item, Patches):
        facts |= dict(zip(("n_patches", "n_features"), item.patches.shape, strict=True))
        facts["images"] = len(item.sources) or None
    elif isinstance(item, Dictionary):
        facts |= _of_dictionary(item)
    elif isinstance(item, Model):
        facts |= {"task": item.task, "architecture": item.architecture, "n_atoms": len(item.atoms)}
        facts["n_weights"] = sum(each.size for each in item.weights.values())
        facts["objective"] = None if item.objective is None else item.objective.tolist() or None
    elif isinstance(item, Codes):
        facts |= _of_codes(item)
    elif isinstance(item, Classifier):
        facts |= {"labels": item.labels, "n_atoms": len(item.atoms)}
    facts |= {"patch_shape": item.patch_shape, "color_space": item.color_space}
    facts |= {"preprocessing": item.preprocessing.steps, "options": dict(item.options)}
    return {key: value for key, value in facts.items() if value is not None}


def _coherence(atoms: Matrix) -> float:
    """Return the largest correlation between two atoms."""
    norms = np.hypot.reduce(atoms, axis=1, keepdims=True, initial=0)
    unit, largest = atoms / np.where(norms > 0, norms, 1), 0.0
    for span in spans(len(unit), 256):
        largest = max(largest, float(np.abs(np.triu(unit[span] @ unit[span.start :].T, 1)).max()))
    return min(largest, 1.0)


def _of_dictionary(dictionary: Dictionary) -> Facts:
    facts: Facts = dict(zip(("n_atoms", "n_features"), dictionary.atoms.shape, strict=True))
    facts["coherence"] = _coherence(dictionary.atoms)
    if (usage := dictionary.usage) is not None:
        levels = np.percentile(usage, [0, 50, 100]).tolist()
        facts["usage"] = dict(zip(("least", "median", "most"), levels, strict=True))
        facts["unused_atoms"] = int(np.sum(usage == 0))
    for name, curve in (("objective", dictionary.objective), ("held_out", dictionary.held_out)):
        if curve is not None and len(curve):
            facts[name] = curve.tolist()
    return facts


def _of_codes(codes: Codes) -> Facts:
    (count, n_atoms), nonzeros = codes.matrix.shape, np.diff(codes.matrix.indptr)
    return {
        "n_places" if codes.is_convolutional else "n_patches": count,
        "n_atoms": n_atoms,
        "mean_nonzeros": codes.matrix.nnz / max(count, 1),
        "max_nonzeros": int(nonzeros.max(initial=0)),
        "unused_atoms": n_atoms - len(np.unique(codes.matrix.indices)),
        "mean_squared_error": codes.error if codes.dictionary_digest else None,
    }
