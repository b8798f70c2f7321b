"""The parts of libjxl that imagecodecs does not wrap: a file's description, and writing one.

They are called in the library that imagecodecs has loaded. The names are those of its headers.
"""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import Structure, byref, c_size_t, c_uint32, c_void_p, create_string_buffer
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

_library = ctypes.CDLL(import_module("imagecodecs._jpegxl").__file__)
_BASIC_INFO, _COLOR_ENCODING, _FRAME, _BOX, _BOX_NEEDS_ROOM = 0x40, 0x100, 0x400, 0x4000, 7
_OF_THE_PIXELS, _DEPTH_AS_STATED, _MORE_OUTPUT = 1, 1, 2
_EFFORT, _QUICK = 0, 3
_TYPES = {"float32": 0, "uint8": 2, "uint16": 3, "float16": 5}
_BUFFER_BYTES, _MOST_METADATA = 2**20, 2**26
# A colour encoding and a frame's header are used as arrays of words. Both fit in these.
_Words = c_uint32 * 32
# The words for the white point, the primaries and the tone curve, and their values in sRGB.
_SRGB = {1: (1,), 6: (0, 1), 20: (13,)}


class BasicInfo(Structure):
    _fields_ = [
        (name, c_uint32)
        for name in "have_container xsize ysize bits_per_sample exponent_bits_per_sample "
        "intensity_target min_nits relative_to_max_display linear_below uses_original_profile "
        "have_preview have_animation orientation num_color_channels num_extra_channels alpha_bits "
        "alpha_exponent_bits alpha_premultiplied preview_xsize preview_ysize tps_numerator "
        "tps_denominator num_loops have_timecodes intrinsic_xsize intrinsic_ysize".split()
    ] + [("padding", c_uint32 * 25)]


class _PixelFormat(Structure):
    _fields_ = [
        ("channels", c_uint32),
        ("type", c_uint32),
        ("order", c_uint32),
        ("align", c_size_t),
    ]


@dataclass
class Description:
    """`profile` is that of the decoded pixels, or empty for sRGB. `durations` are in ticks."""

    info: BasicInfo = field(default_factory=BasicInfo)
    profile: bytes = b""
    boxes: dict[bytes, bytes] = field(default_factory=dict)
    durations: list[int] = field(default_factory=list)


def _call(name: str, *arguments: Any) -> None:
    if getattr(_library, f"Jxl{name}")(*arguments):
        raise ValueError(f"libjxl failed in {name}")


def _make(name: str, *arguments: Any) -> c_void_p:
    function = getattr(_library, f"Jxl{name}Create")
    function.restype = c_void_p
    return c_void_p(function(*arguments))


@contextmanager
def _coder(kind: str) -> Iterator[c_void_p]:
    coder = _make(kind, None)
    try:
        yield coder
    finally:
        getattr(_library, f"Jxl{kind}Destroy")(coder)


def _profile(decoder: c_void_p) -> bytes:
    words, size = _Words(), c_size_t()
    is_named = not _library.JxlDecoderGetColorAsEncodedProfile(decoder, _OF_THE_PIXELS, words)
    if is_named and all(words[at] in values for at, values in _SRGB.items()):
        return b""
    _call("DecoderGetICCProfileSize", decoder, _OF_THE_PIXELS, byref(size))
    profile = create_string_buffer(size.value)
    _call("DecoderGetColorAsICCProfile", decoder, _OF_THE_PIXELS, profile, size)
    return profile.raw


def describe(data: bytes, wanted: Sequence[bytes]) -> Description:
    """Return all but the pixels. Boxes that are not `wanted` are listed, but empty."""
    found, kind, buffer = (
        Description(),
        create_string_buffer(4),
        create_string_buffer(_BUFFER_BYTES),
    )
    with _coder("Decoder") as decoder:
        _call("DecoderSubscribeEvents", decoder, _BASIC_INFO | _COLOR_ENCODING | _FRAME | _BOX)
        _call("DecoderSetDecompressBoxes", decoder, 1)
        _call("DecoderSetInput", decoder, data, c_size_t(len(data)))
        _library.JxlDecoderCloseInput(decoder)
        is_filling = False
        while True:
            event = _library.JxlDecoderProcessInput(decoder)
            if is_filling:
                filled = _BUFFER_BYTES - _library.JxlDecoderReleaseBoxBuffer(decoder)
                found.boxes[kind.raw] += buffer.raw[:filled]
                if len(found.boxes[kind.raw]) > _MOST_METADATA:
                    raise ValueError("its metadata is too large")
            if event == _BASIC_INFO:
                _call("DecoderGetBasicInfo", decoder, byref(found.info))
            elif event == _COLOR_ENCODING:
                found.profile = _profile(decoder)
            elif event == _FRAME:
                _call("DecoderGetFrameHeader", decoder, header := _Words())
                found.durations.append(header[0])
            elif event == _BOX:
                _call("DecoderGetBoxType", decoder, kind, 1)
                found.boxes[kind.raw] = b""
            elif not event:
                return found
            elif event != _BOX_NEEDS_ROOM:
                raise ValueError("libjxl cannot decode it")
            if is_filling := event in (_BOX, _BOX_NEEDS_ROOM) and kind.raw in wanted:
                _call("DecoderSetBoxBuffer", decoder, buffer, c_size_t(_BUFFER_BYTES))


def _output(encoder: c_void_p) -> Iterator[bytes]:
    buffer, status = create_string_buffer(_BUFFER_BYTES), _MORE_OUTPUT
    while status == _MORE_OUTPUT:
        place, room = c_void_p(ctypes.addressof(buffer)), c_size_t(_BUFFER_BYTES)
        status = _library.JxlEncoderProcessOutput(encoder, byref(place), byref(room))
        yield buffer.raw[: _BUFFER_BYTES - room.value]
    if status:
        raise ValueError("libjxl cannot encode it")


def encode(frames: Sequence[NDArray], facts: Mapping[str, int], rest: Description) -> bytes:
    """Return a lossless file of (height, width, samples) frames. `facts` go into its BasicInfo."""
    info, words = BasicInfo(), _Words()
    _library.JxlEncoderInitBasicInfo(byref(info))
    for name, value in {**facts, "uses_original_profile": 1}.items():
        setattr(info, name, value)
    with _coder("Encoder") as encoder:
        if rest.boxes:
            _call("EncoderUseBoxes", encoder)
        _call("EncoderSetBasicInfo", encoder, byref(info))
        if rest.profile:
            _call("EncoderSetICCProfile", encoder, rest.profile, c_size_t(len(rest.profile)))
        else:
            _library.JxlColorEncodingSetToSRGB(words, info.num_color_channels == 1)
            _call("EncoderSetColorEncoding", encoder, words)
        for kind, body in rest.boxes.items():
            _call("EncoderAddBox", encoder, kind, body, c_size_t(len(body)), 0)
        settings = _make("EncoderFrameSettings", encoder, None)
        _call("EncoderSetFrameLossless", settings, 1)
        _call("EncoderFrameSettingsSetOption", settings, _EFFORT, ctypes.c_int64(_QUICK))
        if not info.exponent_bits_per_sample:
            _call("EncoderSetFrameBitDepth", settings, _Words(_DEPTH_AS_STATED))
        for frame, duration in zip(frames, rest.durations, strict=True):
            _library.JxlEncoderInitFrameHeader(words)
            words[0] = duration
            _call("EncoderSetFrameHeader", settings, words)
            layout, pixels = _PixelFormat(frame.shape[2], _TYPES[frame.dtype.name]), frame.tobytes()
            _call("EncoderAddImageFrame", settings, byref(layout), pixels, c_size_t(len(pixels)))
        _library.JxlEncoderCloseInput(encoder)
        return b"".join(_output(encoder))
