"""Keeping metadata true when pixels change.

`record.py` holds it, `changes.py` is the way in, and each kind has a file. A block keeps its bytes
wherever it can. A function that leaves something out adds its name to `lost`, and one that cannot
make sense of a block raises, which loses that block alone.
"""
