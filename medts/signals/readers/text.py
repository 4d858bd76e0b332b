"""Decode headers and tables. Beyond ASCII they need only `µ` and `°`, which Latin-1 shares with Windows-1252."""

import chardet

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "latin-1")


def detect_encoding(content: bytes) -> str:
    """Return the name of the encoding of `content`, with Latin-1 as the fallback."""
    return chardet.detect(content, include_encodings=_ENCODINGS, no_match_encoding="latin-1")["encoding"] or "latin-1"


def decode_text(content: bytes) -> str:
    """Decode `content` in its detected encoding, replacing invalid bytes."""
    return content.decode(detect_encoding(content), errors="replace")
