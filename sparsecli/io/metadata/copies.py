"""Telling that a piece of metadata holds no picture. Whatever might hold one is left out."""

import re

from sparsecli.io.metadata.tags import ASCII, BYTE, UNDEFINED, Tag

JPEG_START = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef]")
# The starts of other picture files: PNG, GIF, WebP, HEIF, JPEG 2000, JPEG XL and BMP.
_OTHER_STARTS = re.compile(
    rb"\x89PNG\r\n|GIF8[79]a|WEBPVP8|ftyp(?:hei[cx]|mif1|avif)|\x0c(?:jP  |JXL )\r\n"
    rb"|\xff\x4f\xff\x51|BM.{12}[(l|]\0\0\0",
    re.DOTALL,
)
# So many bytes, zeros aside, show nothing. In text, they take up to twice as many characters.
_HARMLESS_BYTES = 64
# Base64 or hexadecimal digits, in one line or in several.
_DIGIT, _BREAK = r"(?:[A-Za-z0-9+/_-]|\\/|%2[BFbf])", r"(?:\s|&#\w{1,3};|\\[nr])++"
_DIGITS = re.compile(
    rf"(?<![A-Za-z0-9+/_-]){_DIGIT}{{32,}}+(?:{_BREAK}{_DIGIT}{{32,}}+)*+(?:(?:{_BREAK})?{_DIGIT}*+=++)?"
)
# Unlike a path, Base64 has many capitals and few separators. Checksums are short.
_LEAST_CAPITALS, _MOST_SEPARATORS, _LONGEST_CHECKSUMS = 0.15, 0.06, 700
# Text has next to no control characters, and breaks between its words.
_CONTROLS, _MOST_CONTROLS = re.compile(r"[\x01-\x08\x0e-\x1f\x7f]"), 8
_UNBROKEN, _NUMBERS = re.compile(r"(?<![!#-~])[!#-~]{256,}+"), re.compile(r"[][0-9.,;eE+-]*")
_MOST_UNDECODED = 0.2
# Tags whose meaning is known: TIFF's own, EXIF's, and those of GeoTIFF, GDAL and Windows.
_KNOWN_TAGS = frozenset({
    *range(533), 33432, 33434, 33437, 33550, 33920, 33922, 34264, 34735, 34736, 34737, 34850,
    *range(34852, 34869), *range(36864, 37400), *range(37510, 37523), *range(40091, 40096),
    *range(40960, 42114), 50341, 50844,
})  # fmt: skip


def starts_a_picture(content: bytes) -> bool:
    """Return whether a picture file starts anywhere in it."""
    return bool(JPEG_START.search(content) or _OTHER_STARTS.search(content))


def _is_encoded(run: str) -> bool:
    if re.fullmatch(r"[0-9a-fA-F\s]*", run):
        return len(run) > (_LONGEST_CHECKSUMS if len(run.split()) > 1 else 2 * _HARMLESS_BYTES)
    capitals, separators = sum(map(str.isupper, run)), len(re.findall(r"[/_-]+", run))
    is_mixed = capitals > _LEAST_CAPITALS * len(run) and separators < _MOST_SEPARATORS * len(run)
    return len(run) > 2 * _HARMLESS_BYTES and is_mixed


def remove_encoded(text: str, place: str, lost: list[str]) -> str:
    """Return the text without the long runs of digits in which binary data travels."""

    def cut(found: re.Match[str]) -> str:
        if not _is_encoded(found[0]):
            return found[0]
        lost.append(f"encoded data in the {place}")
        return ""

    return _DIGITS.sub(cut, text)


def is_text(content: bytes) -> bool:
    """Return whether it is text in any encoding, with or without zeros."""
    text = content.replace(b"\0", b"").decode(errors="replace")
    return len(content) <= _HARMLESS_BYTES or len(_CONTROLS.findall(text)) <= _MOST_CONTROLS


def _has_no_encoded(content: bytes) -> bool:
    text = content.replace(b"\0", b"").decode("latin-1")
    return remove_encoded(text, "", []) == text


def is_harmless(content: bytes) -> bool:
    """Return whether bytes of unknown meaning are too few for a picture, or are plain text."""
    if starts_a_picture(content):
        return False
    if len(filled := content.replace(b"\0", b"")) <= _HARMLESS_BYTES:
        return True
    text = filled.decode(errors="replace")
    is_readable = text.count("\ufffd") < _MOST_UNDECODED * len(text)
    has_words = all(map(_NUMBERS.fullmatch, _UNBROKEN.findall(text)))
    return is_readable and has_words and is_text(content) and _has_no_encoded(content)


def is_harmless_tag(tag: Tag) -> bool:
    if tag.code not in _KNOWN_TAGS:
        return is_harmless(tag.value)
    is_bytes = tag.kind in (BYTE, ASCII, UNDEFINED)
    return not is_bytes or (not starts_a_picture(tag.value) and _has_no_encoded(tag.value))
