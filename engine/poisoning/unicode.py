"""Unicode normalisation in linear time."""

import unicodedata
from typing import Literal

_CHUNK = 512


def normalized(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """Works in chunks, since sorting a long run of combining marks takes quadratic time."""
    chunks = (text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK))
    return "".join(unicodedata.normalize(form, chunk) for chunk in chunks)
