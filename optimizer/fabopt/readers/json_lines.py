"""The line of a JSON text on which a field stands, for errors in long files."""

import json
import re
from collections.abc import Iterator

from fabopt.instance.paths import Location, field_path

_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def with_line(message: str, text: str) -> str:
    """If the message starts with a field of the valid JSON `text`, its line is put first.

    A field that is missing has the line of what should hold it.
    """
    at: Location = ()
    start, found = _skip(text, 0), None
    while True:
        for step, begins, value in _members(text, start):
            path = field_path((*at, step))
            if message.startswith((f"{path}:", f"{path}.", f"{path}[")):
                at, start, found = (*at, step), value, begins
                break
        else:
            line = text.count("\n", 0, found or 0) + 1
            return message if found is None else f"line {line}: {message}"


def _members(text: str, start: int) -> Iterator[tuple[str | int, int, int]]:
    """Of an object or a list: each key or index, where it begins, and where its value does."""
    if text[start] not in "{[":
        return
    begins, index = _skip(text, start + 1), 0
    while text[begins] not in "}]":
        step, end = _DECODER.raw_decode(text, begins) if text[start] == "{" else (index, begins)
        value = _skip(text, end)
        yield step, begins, value
        begins, index = _skip(text, _DECODER.raw_decode(text, value)[1]), index + 1


def _skip(text: str, position: int) -> int:
    gap = _BETWEEN.match(text, position)
    return gap.end() if gap else position
