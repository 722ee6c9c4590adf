"""Records that kernels read. A class declares the fields once, for numpy and for mypy alike.

At run time a record is a numpy scalar and a table a numpy array, so no such class is instantiated.
"""

from collections.abc import Iterator
from operator import itemgetter
from typing import Annotated, Any, Protocol, Self, TypeAlias, TypeVar, cast, get_args, overload

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]

Int32 = Annotated[int, np.int32]
Int16 = Annotated[int, np.int16]
Int8 = Annotated[int, np.int8]

_NUMPY_TYPES: dict[object, type] = {int: np.int64, float: np.float64, bool: np.bool_}
_NUMPY_TYPES |= {Ints: np.int64, Floats: np.float64, Flags: np.bool_}


class Row(np.void):  # type: ignore[misc]
    """Has a property for each field of any struct. Those of `np.record` are far slower."""


def _field_property(name: str) -> property:
    return property(itemgetter(name), lambda row, value: row.__setitem__(name, value))


class Struct:
    """Subclass it, and annotate each field: a number, or `Annotated[Ints, shape]` for an array."""

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            setattr(Row, name, _field_property(name))

    def copy(self) -> Self:
        raise NotImplementedError


S = TypeVar("S", bound=Struct)
_DTYPES: dict[type[Struct], np.dtype[Any]] = {}


class Table(Protocol[S]):
    """An array of records. An index gives a record, and a field's name its column."""

    @overload
    def __getitem__(self, key: int | np.integer[Any], /) -> S: ...
    @overload
    def __getitem__(self, key: str, /) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | list[int] | NDArray[Any], /) -> "Table[S]": ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __setitem__(
        self, key: int | str | slice, value: "S | Table[S] | float | NDArray[Any]", /
    ) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[S]: ...
    def copy(self) -> "Table[S]": ...
    def repeat(self, times: int, /) -> "Table[S]": ...
    def take(self, rows: NDArray[Any], /) -> "Table[S]": ...


def dtype_of(struct: type[Struct]) -> np.dtype[Any]:
    """The structured type, whose fields read as attributes in Python as in a kernel."""
    if struct not in _DTYPES:
        _DTYPES[struct] = np.dtype((Row, np.dtype(_fields(struct), align=True)))
    return _DTYPES[struct]


def _fields(struct: type[Struct]) -> list[tuple[str, np.dtype[Any]]]:
    fields: list[tuple[str, np.dtype[Any]]] = []
    for name, annotation in struct.__annotations__.items():
        if annotation in _NUMPY_TYPES:
            fields.append((name, np.dtype(_NUMPY_TYPES[annotation])))
            continue
        kind, detail = get_args(annotation)
        is_scalar = isinstance(detail, type)
        fields.append((name, np.dtype(detail if is_scalar else (_NUMPY_TYPES[kind], detail))))
    return fields


def new_table(struct: type[S], rows: int) -> Table[S]:
    """So many records of zeros."""
    return cast(Table[S], np.zeros(rows, dtype_of(struct)))


def blank_table(struct: type[S], rows: int) -> Table[S]:
    """Room for so many records, with any bytes in it."""
    return cast(Table[S], np.empty(rows, dtype_of(struct)))


def new_record(struct: type[S], **fields: object) -> S:
    """A record with these fields, and zeros in the rest."""
    record = new_table(struct, 1)[0]
    for name, value in fields.items():
        cast(Any, record)[name] = value
    return record


def values_of(record: Struct) -> dict[str, Any]:
    """A record's fields by name, as Python's own numbers."""
    raw = cast(Any, record)
    return dict(zip(raw.dtype.names, raw.item(), strict=True))


def readable(struct: type[S], table: Table[S]) -> Table[S]:
    """A table that a kernel made. Python cannot read its fields as attributes without this."""
    return cast(Table[S], cast(NDArray[Any], table).view(dtype_of(struct)))


def joined(*tables: Table[S]) -> Table[S]:
    """Joins records as raw bytes, which is many times faster and keeps their padding."""
    arrays: list[Any] = [np.ascontiguousarray(cast(NDArray[Any], table)) for table in tables]
    return cast(Table[S], np.frombuffer(bytearray().join(arrays), arrays[0].dtype))
