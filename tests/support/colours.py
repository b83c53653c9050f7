"""Small ICC profiles, and colours whose values in other spaces are known."""

import struct

import numpy as np

# One orange, in sRGB and in two wider spaces with the same curve.
ORANGE, ORANGE_IN_P3, ORANGE_IN_BT2020 = (230, 100, 40), (214, 108, 58), (194, 115, 59)

# The XYZ of red, green and blue under D50.
SRGB = (0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)
P3 = (0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)
_D50 = 0.9642, 1.0, 0.8249


def _fixed(*values):
    return struct.pack(f">{len(values)}i", *(round(65536 * value) for value in values))


def _profile(name, kind, space, connection, tags):
    text = name.encode() + b"\0"
    tags = {b"desc": b"desc" + struct.pack(">4xI", len(text)) + text + bytes(78), **tags}
    tags[b"wtpt"] = b"XYZ " + bytes(4) + _fixed(*_D50)
    table, data, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for signature, content in tags.items():
        table += signature + struct.pack(">II", start + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    header = struct.pack(">I4xI", start + len(data), 0x02100000) + kind + space + connection
    header += bytes(12) + b"acsp" + bytes(28) + _fixed(*_D50)
    return header.ljust(128, b"\0") + table + data


def rgb_profile(name, primaries):
    """With sRGB's curve."""
    curve = b"para" + struct.pack(">4xH2x", 3)
    curve += _fixed(2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
    tags = {}
    for letter, xyz in zip((b"r", b"g", b"b"), primaries, strict=True):
        tags |= {letter + b"XYZ": b"XYZ " + bytes(4) + _fixed(*xyz), letter + b"TRC": curve}
    return _profile(name, b"mntr", b"RGB ", b"XYZ ", tags)


def linear_grey_profile():
    return _profile("Linear", b"mntr", b"GRAY", b"XYZ ", {b"kTRC": b"curv" + bytes(8)})


def grey_ink_profile():
    """CMYK in which only black ink shows: L* falls evenly from 100 to 0 with it."""
    ramp = bytes(range(256))
    corners = np.tile(np.uint8([[255, 128, 128], [0, 128, 128]]), (8, 1)).tobytes()
    table = b"mft1" + struct.pack(">4x4B", 4, 3, 2, 0) + _fixed(*np.eye(3).ravel())
    tags = {b"A2B0": table + 4 * ramp + corners + 3 * ramp}
    return _profile("Ink", b"prtr", b"CMYK", b"Lab ", tags)
