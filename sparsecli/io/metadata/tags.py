"""Directories of tags, as TIFF and EXIF lay them out, with each value as its own bytes.

Pillow and tifffile decode values and pack them anew, which changes text and moves what holds
offsets.
"""

import struct
from collections.abc import Iterable
from fractions import Fraction
from io import SEEK_END, BytesIO
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL.ExifTags import TAGS

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, DOUBLE, LONG8 = 1, 2, 3, 4, 5, 7, 12, 16
POINTERS = (13, 18)
_UTF8, _SIGNED_RATIONAL, _WIDE = 129, 10, (16, 17)
_TYPES = {
    1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4", 10: "i4",
    11: "f4", 12: "f8", 13: "u4", 16: "u8", 17: "i8", 18: "u8", _UTF8: "u1",
}  # fmt: skip
_SIZES = {kind: int(name[1]) for kind, name in _TYPES.items()} | {RATIONAL: 8, _SIGNED_RATIONAL: 8}
_BIG_TIFF, _LARGEST_TERM = 43, 2**31 - 1


def name_of(code: int) -> str:
    return f"tag {code} ({TAGS[code]})" if code in TAGS else f"tag {code}"


def _fraction(number: float) -> tuple[int, int]:
    number = min(number, _LARGEST_TERM)
    denominator = int(_LARGEST_TERM / max(number, 1))
    return Fraction(number).limit_denominator(denominator).as_integer_ratio()


class Tag(NamedTuple):
    code: int
    kind: int
    value: bytes
    order: str = "<"

    @classmethod
    def of(cls, code: int, kind: int, numbers: ArrayLike) -> "Tag":
        terms = np.ravel(numbers)
        if kind in (RATIONAL, _SIGNED_RATIONAL):
            terms = np.ravel([_fraction(float(each)) for each in terms])
        return cls(code, kind, terms.astype("<" + _TYPES[kind]).tobytes())

    @classmethod
    def of_text(cls, code: int, text: str) -> "Tag":
        return cls(code, ASCII, text.encode(errors="surrogateescape") + b"\0")

    @property
    def text(self) -> str:
        return self.value.rstrip(b"\0").decode(errors="surrogateescape")

    @property
    def numbers(self) -> NDArray:
        terms = np.frombuffer(self.value, self.order + _TYPES[self.kind])
        if self.kind in (RATIONAL, _SIGNED_RATIONAL):
            return terms[::2] / np.where(terms[1::2], terms[1::2], np.inf)
        return terms

    def pack(self, order: str) -> bytes:
        """Return the value in this byte order."""
        if order == self.order:
            return self.value
        return np.frombuffer(self.value, _TYPES[self.kind]).byteswap().tobytes()


Tags = tuple[Tag, ...]


def _to_classic(tag: Tag) -> Tag:
    """Return the tag in a type that a classic TIFF file has."""
    if tag.kind in _WIDE:
        fits = all(0 <= number < 2**32 for number in tag.numbers)
        return Tag.of(tag.code, LONG if fits else DOUBLE, tag.numbers)
    return tag._replace(kind=ASCII) if tag.kind == _UTF8 else tag


class Directory(NamedTuple):
    offset: int
    tags: list[Tag]
    places: dict[int, int]  # where each tag's value lies
    damaged: list[int]  # the codes of tags that cannot be read
    following: int

    def get(self, code: int) -> Tag | None:
        return next((tag for tag in self.tags if tag.code == code), None)

    def number(self, code: int) -> int:
        """Return the tag's first number, or 0."""
        tag = self.get(code)
        return int(np.nan_to_num(tag.numbers[0], posinf=0, neginf=0)) if tag and tag.value else 0


class Structure:
    """A TIFF file or an EXIF block, in a stream that may be changed too."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.size = stream, stream.seek(0, SEEK_END)
        self.order = {b"II": "<", b"MM": ">"}[self.get(0, 2)]
        big = struct.unpack(self.order + "H", self.get(2, 2))[0] == _BIG_TIFF
        self._count = struct.Struct(self.order + ("Q" if big else "H"))
        self._offset = struct.Struct(self.order + ("Q" if big else "I"))
        self._entry = struct.Struct(self.order + ("HHQ8s" if big else "HHI4s"))
        self.pointer_kind, self._start = LONG8 if big else LONG, self._offset.size
        # Pages often share a value. Tags that overlap otherwise could fill any memory.
        self._values: dict[tuple[int, int], bytes] = {}
        self._written: dict[bytes, int] = {}
        self._allowance = 2 * self.size

    @classmethod
    def empty(cls, order: str) -> "Structure":
        return cls(BytesIO((b"II*\0" if order == "<" else b"MM\0*") + bytes(4)))

    def get(self, place: int, size: int) -> bytes:
        if not 0 <= place <= place + size <= self.size:
            raise ValueError("an offset points outside the file")
        self.stream.seek(place)
        return self.stream.read(size)

    def put(self, place: int, content: bytes) -> None:
        self.stream.seek(place)
        self.size = max(self.size, place + self.stream.write(content))

    def append(self, content: bytes) -> int:
        """Append the content at an even offset, and return that offset."""
        padding = bytes(self.size % 2)
        self.put(end := self.size, padding + content)
        return end + len(padding)

    @property
    def first(self) -> int:
        return self._offset.unpack(self.get(self._start, self._offset.size))[0]

    @first.setter
    def first(self, offset: int) -> None:
        self.put(self._start, self._offset.pack(offset))

    def _value(self, place: int, size: int) -> bytes | None:
        """Return the bytes of a tag's value, or None if they cannot be read."""
        if (place, size) not in self._values:
            if place + size > self.size or size > self._allowance:
                return None
            self._allowance -= size
            self._values[place, size] = self.get(place, size)
        return self._values[place, size]

    def read(self, offset: int) -> Directory:
        if offset < 2 * self._start:
            raise ValueError("an offset points into the header")
        [count] = self._count.unpack(self.get(offset, self._count.size))
        entries = self.get(end := offset + self._count.size, count * self._entry.size)
        tags, places, damaged = [], {}, []
        for code, kind, count, inline in self._entry.iter_unpack(entries):
            end += self._entry.size
            if (size := count * _SIZES.get(kind, 0)) <= len(inline):
                place, value = end - len(inline), inline[:size]
            else:
                value = self._value(place := self._offset.unpack(inline)[0], size)
            if value is None or kind not in _SIZES:
                damaged.append(code)
            else:
                tags.append(Tag(code, kind, value, self.order))
                places[code] = place
        linked = end + self._offset.size <= self.size
        [following] = self._offset.unpack(self.get(end, self._offset.size)) if linked else [0]
        return Directory(offset, tags, places, damaged, following)

    def extent(self, directory: Directory) -> int:
        """Return the bytes that a directory takes, without its long values."""
        count = len(directory.tags) + len(directory.damaged)
        return self._count.size + count * self._entry.size + self._offset.size

    def _pack(self, tags: Iterable[Tag], places: dict[int, int], following: int) -> bytes:
        """Return a directory's bytes. Long values are written at their `places`, or at the end."""
        entries = []
        for tag in sorted(tags, key=lambda tag: tag.code):
            field = value = tag.pack(self.order)
            if len(value) > self._offset.size:
                if place := places.get(tag.code):
                    self.put(place, value)
                elif not (place := self._written.get(value)):
                    place = self._written[value] = self.append(value)
                field = self._offset.pack(place)
            count = len(value) // _SIZES[tag.kind]
            entries.append(self._entry.pack(tag.code, tag.kind, count, field))
        return b"".join([self._count.pack(len(entries)), *entries, self._offset.pack(following)])

    def add(self, tags: Iterable[Tag], following: int = 0) -> int:
        """Append a directory, and return its offset."""
        if self.pointer_kind == LONG:
            tags = map(_to_classic, tags)
        return self.append(self._pack(tags, {}, following))

    def amend(self, old: Directory, tags: list[Tag], following: int) -> None:
        """Overwrite a directory with no more tags than it had. No value moves unless it grows."""
        sizes = {tag.code: len(tag.value) for tag in old.tags}
        unique = {tag.code: tag for tag in tags}.values()
        places = {x.code: old.places[x.code] for x in unique if len(x.value) <= sizes[x.code]}
        self.put(old.offset, self._pack(unique, places, following))
