"""scikit-learn's sparse-coding estimators on our solvers. Changing the import is the migration.

Each is a subclass of its namesake, from which it has its arguments, their checks and its tags.
"""

from sparsecli.sklearn.coding import SparseCoder
from sparsecli.sklearn.learning import DictionaryLearning, MiniBatchDictionaryLearning

__all__ = ["DictionaryLearning", "MiniBatchDictionaryLearning", "SparseCoder"]
