"""Lossless replacement of a JPEG file's metadata (ITU-T T.81, annex B)."""

import re
from collections.abc import Iterator

# Any marker but a stuffed byte, a fill byte, or one without a length (TEM, RSTn, SOI).
MARKER_PATTERN = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
SOS, APP0, APP1, APP2, APP14 = 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
CODING_MARKERS = range(0xC0, APP0)  # frame and scan headers, and tables
XMP_IDENTIFIER = b"http://ns.adobe.com/xap/1.0/\0"


def replace_metadata(content: bytes, xmp: bytes) -> bytes:
    """The same compressed pixels and colour information, with `xmp` as the only metadata.

    Segments are kept by allowlist, so Exif, XMP, IPTC, comments, thumbnails, vendor segments and
    all bytes after the end of the image are dropped.
    """
    jfif_segment, segments = b"", []
    for marker, payload, scan_data in _parse_segments(content):
        if marker == APP0 and payload.startswith(b"JFIF\0"):
            jfif_segment = _encode_segment(APP0, payload[:12] + b"\0\0")  # a 0 x 0 thumbnail
        elif marker == APP14 and payload.startswith(b"Adobe"):
            segments.append(_encode_segment(APP14, payload[:12]))  # the colour transform
        elif marker in CODING_MARKERS or (marker == APP2 and payload.startswith(b"ICC_PROFILE\0")):
            segments += [_encode_segment(marker, payload), scan_data]
    xmp_segment = _encode_segment(APP1, XMP_IDENTIFIER + xmp)
    return b"".join([START_OF_IMAGE, jfif_segment, xmp_segment, *segments, END_OF_IMAGE])


def _parse_segments(content: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each segment's marker, its payload and, for a scan header, the entropy-coded data."""
    match = MARKER_PATTERN.search(content)
    while match and match[0] != END_OF_IMAGE:
        marker, start = match[0][1], match.end()
        end = start + int.from_bytes(content[start : start + 2])
        match = MARKER_PATTERN.search(content, end)
        scan_data = content[end : match.start() if match else None] if marker == SOS else b""
        yield marker, content[start + 2 : end], scan_data


def _encode_segment(marker: int, payload: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload
