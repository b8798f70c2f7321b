"""Keeping metadata true when pixels change. `changes.py` is the way in; each kind has a file.

A block keeps its bytes wherever it can. A function that leaves something out adds its name to
`lost`, and one that cannot make sense of a block raises, which loses that block alone.
"""
