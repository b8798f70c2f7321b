"""Small changes to XML that leave the rest of its text as it is."""

import re


def remove_nodes(text: str, names: str, meaning: str = "", lost: list[str] | None = None) -> str:
    """Return the text without the elements and attributes that match. `lost` gets `meaning`."""
    # An element that is never closed takes the rest with it, so no text is searched twice.
    element = rf"<(?P<name>{names})(?=[\s/>])(?:[^<>]*/>|.*?(?:</(?P=name)\s*>|\Z))"
    attribute = rf"""\s(?:{names})=(?:"[^"<]*"|'[^'<]*')"""
    text, count = re.subn(f"{element}|{attribute}", "", text, flags=re.DOTALL)
    if count and lost is not None:
        lost.append(meaning)
    return text


def swap_xy(text: str, names: str) -> str:
    """Return the text with X and Y exchanged in the names that match."""
    return re.sub(names, lambda found: found[0].translate(str.maketrans("XY", "YX")), text)
