"""Reads a payload as JSON-RPC, and notices where another parser could read it otherwise."""

import json
import re
from typing import Any

from jiter import from_json

Message = dict[str, Any]
Reading = tuple[list[Message], bool, str]
"""The messages, whether they came as a batch, and how the payload departs from plain JSON-RPC."""

REPEATED_KEY = "it repeats a key"
_MAX_SALVAGED = 1000
# Without one of these, no parser finds a call in a payload or changes how it reads the next.
_STRUCTURE = re.compile(rb"""[{\["']|tools(?:/|%2f)call""", re.IGNORECASE)
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[ !#-\[\]-~]{0,200}")\s*'
_LEADING = rb'\s*\{(?:\s*"\w+"\s*:\s*(?:"[^"\\]*"|\d+)\s*,){0,3}?\s*'
_ID_FIRST = re.compile(_LEADING + _ID + rb",")
_ID_LAST = re.compile(_ID + rb"\}\s*\Z")


class Repeating(dict[str, Any]):
    """An object in which some key came twice. Parsers differ on which value counts."""

    all_keys: list[str]


def _not_json(constant: str) -> None:
    raise ValueError(constant)


def exact(payload: bytes) -> Any:
    """Raises ValueError for all but plain JSON that every parser reads in one way."""
    return from_json(payload, allow_inf_nan=False, catch_duplicate_keys=True)


_lenient = json.JSONDecoder(strict=False, parse_constant=str).raw_decode


def read(payload: bytes) -> Reading:
    """What is not JSON is still read as well as it can be, so that the log shows its calls."""
    try:
        value = exact(payload)
        if type(value) is dict:
            return [value], False, ""
    except ValueError:
        pass
    return _read_with_care(payload)


def _read_with_care(payload: bytes) -> Reading:
    oddity = ""

    def marked(pairs: list[tuple[str, Any]]) -> Message:
        nonlocal oddity
        value = dict(pairs)
        if len(value) == len(pairs):
            return value
        oddity, repeating = REPEATED_KEY, Repeating(value)
        repeating.all_keys = [key for key, _ in pairs]
        return repeating

    try:
        text = payload.decode().strip(" \t\r\n")
        decoder = json.JSONDecoder(object_pairs_hook=marked, parse_constant=_not_json)
        value, end = decoder.raw_decode(text)
    except UnicodeDecodeError:
        return _salvage(payload, "it is not UTF-8")
    except (ValueError, RecursionError):
        return _salvage(payload, "it is not valid JSON")
    if end != len(text):
        return _salvage(payload, "more follows its first value")
    if isinstance(value, dict):
        return [value], False, oddity
    if not isinstance(value, list):
        return [], False, "it is not a JSON object"
    messages = [item for item in value if isinstance(item, dict)]
    if len(messages) != len(value) or not value:
        oddity = "it is not a list of JSON objects"
    return messages, True, oddity


def _salvage(payload: bytes, oddity: str) -> Reading:
    text = payload.decode(json.detect_encoding(payload), "replace")
    messages: list[Message] = []
    position = 0
    while len(messages) < _MAX_SALVAGED and (position := text.find("{", position)) >= 0:
        try:
            message, position = _lenient(text, position)
        except (ValueError, RecursionError):
            break
        messages.append(message)
    return messages, False, oddity


def could_hold_a_call(payload: bytes) -> bool:
    return _STRUCTURE.search(payload) is not None


def guess_id(head: bytes, tail: bytes) -> Any:
    """The id of a message that can't be parsed, where the SDKs put it: near the start, or last."""
    found = _ID_FIRST.match(head[:1024]) or _ID_LAST.search(tail[-1024:])
    if not found:
        return None
    return found[1][1:-1].decode() if found[1].startswith(b'"') else int(found[1])
