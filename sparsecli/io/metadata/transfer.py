"""How a file says that its values relate to light."""

from sparsecli.io.image import Page

_GAMMA, _ONE = b"gAMA", 100_000
_CURVE_TAGS = (b"rTRC", b"kTRC")


def _profile_is_linear(profile: bytes) -> bool | None:
    """Return whether an ICC profile's tone curve is a straight line, if it has one."""
    count = min(int.from_bytes(profile[128:132]), len(profile) // 12)
    entries = (profile[at : at + 12] for at in range(132, 132 + 12 * count, 12))
    places = [int.from_bytes(entry[4:8]) for entry in entries if entry[:4] in _CURVE_TAGS]
    if not places:
        return None
    curve = profile[places[0] :]
    if curve.startswith(b"para"):
        return abs(int.from_bytes(curve[12:16]) / 2**16 - 1) < 0.1
    length = int.from_bytes(curve[8:12])
    if length < 3:  # None, a power, or the two ends of a line.
        return length != 1 or abs(int.from_bytes(curve[12:14]) / 2**8 - 1) < 0.1
    return abs(int.from_bytes(curve[12 + length // 2 * 2 :][:2]) / 2**16 - 0.5) < 0.05


def stated_transfer(page: Page) -> str | None:
    """Return "linear", "srgb" for any usual tone curve, or None if the file does not say."""
    is_linear = _profile_is_linear(page.metadata.icc_profile)
    chunks = page.metadata.gamma or page.storage.png.colour_chunks
    if is_linear is None and b"sRGB" in chunks:
        is_linear = False
    if is_linear is None and _GAMMA in chunks:
        is_linear = int.from_bytes(chunks.partition(_GAMMA)[2][:4]) > 0.9 * _ONE
    return None if is_linear is None else "linear" if is_linear else "srgb"
