"""JSON as users write it, without what the standard library would let through in silence."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from fabopt.errors import InputError
from fabopt.files import MAX_INPUT_BYTES, StrPath, read_text
from fabopt.instance.paths import Location, field_path
from fabopt.readers.json_lines import with_line

MAX_NESTING = 32
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"


class _RepeatedKey(dict[str, Any]):
    """Stands for an object that repeats its key, until its place in the file is known."""


def read_json(
    path: StrPath,
    max_bytes: int = MAX_INPUT_BYTES,
    *,
    finite: bool = True,
    with_lines: bool = False,
) -> dict[str, Any]:
    """The object in a JSON file; duplicate keys, deep nesting and, if `finite`, NaN are refused."""
    text = read_text(path, max_bytes)
    try:
        data = json.loads(text, object_pairs_hook=_object)
        if not isinstance(data, dict):
            raise InputError("must hold one object, in braces")
        try:
            check_plain(data, finite=finite)
        except InputError as error:
            raise InputError(with_line(str(error), text) if with_lines else str(error)) from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}: {where}: not valid JSON: {_syntax_fix(error)}") from None
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return data


def check_plain(data: object, at: Location = (), *, finite: bool = True) -> None:
    """Refuse duplicate keys, numbers that are not finite, and deep nesting."""
    if len(at) > MAX_NESTING:
        raise InputError(f"{field_path(at[:2])}: {_TOO_DEEP}")
    if isinstance(data, _RepeatedKey):
        raise InputError(f"{field_path((*at, *data))}: is given twice; keep one")
    if finite and isinstance(data, float) and not math.isfinite(data):
        raise InputError(f"{field_path(at)}: {data} is not a finite number; for no limit, omit it")
    if isinstance(data, Mapping | list | tuple):
        for key, value in data.items() if isinstance(data, Mapping) else enumerate(data):
            if not isinstance(value, str | int):
                check_plain(value, (*at, key), finite=finite)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    return _RepeatedKey(Counter(key for key, _ in pairs).most_common(1))


def _syntax_fix(error: json.JSONDecodeError) -> str:
    before = error.doc[: error.pos].rstrip()
    after = error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty"
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        return "remove the comma after the last item"
    if after.startswith(("//", "/*", "#")):
        return "remove the comment"
    if after.startswith(("'", "\u201c", "\u201d", "\u2018")):
        return 'use straight double quotation marks (")'
    if before[-1:].isdigit() and after.startswith(":"):
        return 'put a ratio in quotation marks, as in "7:1"'
    if before.endswith(",") and before[-2:-1].isdigit() and after[:1].isdigit():
        return "write numbers with a decimal point and no thousands separators"
    return error.msg.removesuffix(" at")
