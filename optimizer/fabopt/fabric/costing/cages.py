"""The two cages that a link joins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fabopt.catalog.parts import PortMode
from fabopt.catalog.plugs import QSFP_LANES, Form, usual_cage


class Cage(NamedTuple):
    """A cage that runs in one mode."""

    form: Form
    mode: PortMode
    wired_lanes: int
    """Its electrical lanes, in use or not."""

    @property
    def ports(self) -> int:
        return self.mode.ports_per_cage

    @property
    def gbps(self) -> int:
        return self.mode.gbps * self.mode.ports_per_cage


@dataclass(frozen=True)
class Ends:
    """The two cages that a link joins."""

    lower: Cage
    upper: Cage
    branded: bool
    from_host: bool
    shares_module: bool = False
    """Whether the links take one socket of an upper transceiver that is bought for another."""

    @property
    def gbps(self) -> int:
        return self.upper.mode.gbps

    @property
    def share_lanes(self) -> bool:
        return self.lower.mode.lane_gbps == self.upper.mode.lane_gbps

    @property
    def lower_ports(self) -> int:
        return self.lower.ports

    @property
    def upper_ports(self) -> int:
        return self.upper.ports


def cages_of(modes: Sequence[PortMode], form: Form | None, in_switch: bool) -> list[Cage]:
    """One kind of cage in each of its modes."""
    widest = max(modes, key=lambda mode: (mode.gbps * mode.ports_per_cage, mode.lane_gbps))
    gbps = widest.gbps * widest.ports_per_cage
    form = form or usual_cage(gbps, widest.lane_gbps, in_switch)
    return [Cage(m.cage or form, m, max(gbps // m.lane_gbps, QSFP_LANES)) for m in modes]
