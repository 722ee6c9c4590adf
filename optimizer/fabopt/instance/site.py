"""The halls, and the spans between campuses."""

import math
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from fabopt.catalog.parts import Amount, Cooling, Size, read_cooling
from fabopt.instance.choice import CountFromZero, Name
from fabopt.record import Record

MAX_HALLS = 256
MAX_SPANS = 84
HALL_PITCH_M = 100
CAMPUS_M = 10_000
"""Halls this near to each other share a campus."""
MAX_COORDINATE_M = 1e7

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
MAX_LIMIT = 1e15
Limit = Annotated[float, Field(gt=0, le=MAX_LIMIT)]


class Hall(Record):
    """A data hall. A limit that is left out does not bind."""

    name: Name
    power_kw: Limit | None = None
    """IT power."""
    rack_power_kw: Limit | None = None
    rows: Size | None = None
    racks_per_row: Size | None = None
    position_m: tuple[Coordinate, Coordinate] = (0.0, 0.0)
    """The corner where the first row starts and the campus trunk enters. Halls without
    one stand side by side."""
    rack_units: Size = 48
    cooling: Annotated[Cooling, BeforeValidator(read_cooling)] | None = None
    reserved_kw: Amount = 0
    reserved_racks: CountFromZero = 0
    max_fibers: CountFromZero | None = None
    """The jumpers that may run from this hall to the core hall."""
    campus: Name | None = None
    """Left out, halls within 10 km of each other share one."""


class SpanEnds(Record):
    """Two campuses, each by its name or by that of one of its halls."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    from_: Name = Field(alias="from")
    to: Name


class Span(SpanEnds):
    """A route for fiber. Two campuses that are listed twice share their traffic over two routes."""

    km: float | None = Field(default=None, gt=0, le=40_000)
    """Along the route. Defaults to the distance between the campuses."""
    fiber_pairs: CountFromZero | None = None
    """The most that may be lit. Defaults to the halls' `max_fibers`."""
    gbps: int | None = Field(default=None, ge=1, le=10**9)
    """Pins the bandwidth each way, which is rounded up to whole waves."""
    lease_usd_per_km: Amount | None = None
    """Of one pair. Defaults to the line system's; 0 for fiber that you own."""
    delay_us_per_km: float = Field(default=4.9, ge=3.3, le=100)
    """One way. Hollow-core fiber has 3.4."""


class Site(Record):
    """The halls of one campus, or of several."""

    halls: tuple[Hall, ...] = Field(
        default=(Hall(name="hall"),), min_length=1, max_length=MAX_HALLS
    )
    spans: tuple[Span, ...] = Field(default=(), max_length=MAX_SPANS)
    """Defaults to one between each two campuses."""

    @field_validator("halls")
    @classmethod
    def _side_by_side(cls, halls: tuple[Hall, ...]) -> tuple[Hall, ...]:
        """Halls on one spot would make the links between them look shorter than they can be."""
        placed = {i: hall for i, hall in enumerate(halls) if "position_m" in hall.model_fields_set}
        for index, hall in sorted(enumerate(halls), key=lambda pair: largest_first(pair[1])):
            if index not in placed:
                beside = [other for other in placed.values() if other.campus == hall.campus]
                placed[index] = hall.model_copy(update={"position_m": _free_position_m(beside)})
        return tuple(placed[index] for index in range(len(halls)))


def largest_first(hall: Hall) -> tuple[float, float, str]:
    """An order that does not depend on the halls' names, nor on how they are listed."""
    racks = (hall.rows or math.inf) * (hall.racks_per_row or math.inf)
    return -(hall.power_kw or math.inf), -racks, hall.model_dump_json(exclude={"name", "campus"})


def _free_position_m(halls: list[Hall]) -> tuple[float, float]:
    """The origin, or else the place past the last hall, with a metre for each rack of a row.

    On a named campus it is never far from the others.
    """
    is_far = any(hall.campus and math.hypot(*hall.position_m) > CAMPUS_M for hall in halls)
    if not is_far and all(hall.position_m != (0, 0) for hall in halls):
        return 0.0, 0.0
    x_m = max(hall.position_m[0] + max(HALL_PITCH_M, hall.racks_per_row or 0) for hall in halls)
    if x_m > MAX_COORDINATE_M:
        raise ValueError("give each hall a position_m")
    return x_m, halls[0].position_m[1] if halls[0].campus else 0.0
