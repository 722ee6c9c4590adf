"""A fabric of any size, reduced to the few dozen boxes and lines that a reader can follow.

Only the first and last few groups are kept, and in each a box stands for a run of like devices.
Two boxes are joined exactly if the wiring has a link between their devices.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fabopt.fabric.graph import FabricGraph
from fabopt.structs import Ints

MAX_BLOCKS = 6
PADDING = 6.0
GAP = 8.0
SKIP_WIDTH = 34.0
_LEAST_PITCH = 8.0
_SERVER_PITCH = 26.0
_NUMBERED_PITCH = 40.0
_MAX_SERVER_BOXES = 8
_MAX_SERVER_LINES = 32
_MAX_NUMBERED_BOXES = 8
_MAX_SWITCH_BOXES = 16


class Box(NamedTuple):
    """Tier 0 holds the servers."""

    tier: int
    x: float
    width: float
    devices: int
    marked: bool
    """Whether it belongs to the first plane or, with one plane, to the first rail."""


@dataclass
class Group:
    """A block, pod or island. The whole fabric is one level above the top."""

    level: int
    index: int
    children: list["Group"] = field(default_factory=list)
    skipped: int = 0
    """The siblings that follow it and are left out."""
    x: float = 0
    width: float = 0

    def walk(self) -> list["Group"]:
        return [self, *(group for child in self.children for group in child.walk())]

    @property
    def blocks(self) -> int:
        return sum(group.level == 1 for group in self.walk())

    @property
    def overhead(self) -> float:
        """The width that its blocks do not take."""
        if not self.children:
            return 0
        gaps = sum(SKIP_WIDTH if child.skipped else GAP for child in self.children)
        gaps -= 0 if self.children[-1].skipped else GAP
        return 2 * PADDING + gaps + sum(child.overhead for child in self.children)


class Schematic:
    """Laid out from `left` over `width`."""

    def __init__(self, graph: FabricGraph, planes: int, left: float, width: float) -> None:
        self.graph, self.hierarchy, self.planes = graph, graph.hierarchy, planes
        self.boxes: list[Box] = []
        self.box_of_device = np.full(len(graph.devices.tier), -1)
        hierarchy = graph.hierarchy
        blocks = MAX_BLOCKS if hierarchy.slices[0] <= 8 else MAX_BLOCKS - 2
        self.root = self._kept(hierarchy.top + 1, 0, blocks)
        block_width = (width - self.root.overhead) / self.root.blocks
        self._place(self.root, left, block_width)
        for group in self.root.walk():
            if group.level == 1:
                self._add_servers(group)
            if group.level <= hierarchy.tier_count:
                self._add_switches(group)

    @property
    def joins(self) -> list[tuple[Box, Box]]:
        """The lower box first."""
        links, count = self.graph.training_links, len(self.boxes)
        a, b = self.box_of_device[links.a], self.box_of_device[links.b]
        pairs = np.unique((a * count + b)[(a >= 0) & (b >= 0)]).tolist()
        return [(self.boxes[pair // count], self.boxes[pair % count]) for pair in pairs]

    def _kept(self, level: int, index: int, blocks: int) -> Group:
        """With at most so many blocks."""
        if level == 1:
            return Group(level, index)
        members = np.flatnonzero(self.hierarchy.tree[level - 1].parent == index).tolist()
        room = min(blocks, {2: blocks, 3: max(blocks // 2, 2)}.get(level, 2))
        if len(members) > room:
            room = min(room, 4)
            kept = members[: room - 1] + members[-1:] if room > 1 else members[:1]
        else:
            kept = members
        children = [self._kept(level - 1, member, blocks // len(kept)) for member in kept]
        children[max(len(kept) - 2, 0)].skipped = len(members) - len(kept)
        return Group(level, index, children)

    def _place(self, group: Group, x: float, block_width: float) -> None:
        group.x, group.width = x, group.overhead + group.blocks * block_width
        x += PADDING
        for child in group.children:
            self._place(child, x, block_width)
            x += child.width + (SKIP_WIDTH if child.skipped else GAP)

    def _add_servers(self, block: Group) -> None:
        nodes = np.flatnonzero(self.hierarchy.tree[0].parent == block.index)
        hosts = self.hierarchy.hosts_per_node
        room = min(int(block.width / _SERVER_PITCH), _MAX_SERVER_BOXES)
        room = min(room, max(_MAX_SERVER_LINES // max(self.hierarchy.slices[0], 1), 2))
        runs = np.array_split(nodes, _box_count(len(nodes), room))
        devices = [(run[:, None] * hosts + np.arange(hosts)).ravel() for run in runs]
        self._add_row(block, 0, devices, [False] * len(runs), hosts)

    def _add_switches(self, group: Group) -> None:
        devices, tier = self.graph.devices, group.level
        members = np.flatnonzero(
            (devices.network == 0) & (devices.tier == tier) & (devices.group == group.index)
        )
        slices = self.hierarchy.slices[tier - 1]
        ports = self.hierarchy.nic_ports
        its_slice = np.arange(len(members)) * slices // len(members)
        if self.planes > 1:
            order = np.argsort(its_slice % self.planes, kind="stable")
            members = members[order]
            marked = its_slice[order] % self.planes == 0
        else:
            marked = (its_slice < ports) & (slices > ports)
        room = min(int((group.width - 2 * PADDING) / _LEAST_PITCH), _MAX_SWITCH_BOXES)
        if len(members) > room:
            numbered = min(int(group.width / _NUMBERED_PITCH), _MAX_NUMBERED_BOXES)
            room = min(max(numbered, slices), room)
        if slices <= room:
            count = slices * _box_count(len(members) // slices, room // slices)
            runs = [
                run
                for whole in np.split(np.arange(len(members)), slices)
                for run in np.array_split(whole, count // slices)
            ]
        else:
            runs = np.array_split(np.arange(len(members)), _box_count(slices, room))
        self._add_row(
            group, tier, [members[r] for r in runs], [bool(marked[r].any()) for r in runs]
        )

    def _add_row(
        self, group: Group, tier: int, runs: list[Ints], marked: list[bool], hosts: int = 1
    ) -> None:
        pitch = min((group.width - 2 * PADDING) / len(runs), 150)
        first = group.x + (group.width - pitch * (len(runs) - 1)) / 2
        for place, (run, mark) in enumerate(zip(runs, marked, strict=True)):
            self.box_of_device[run] = len(self.boxes)
            width = min(0.74 * pitch, 46)
            self.boxes.append(Box(tier, first + place * pitch, width, len(run) // hosts, mark))


def _box_count(devices: int, room: int) -> int:
    """Equal runs, unless that leaves over half of the room empty."""
    room = max(min(room, devices), 1)
    return next((count for count in range(room, room // 2, -1) if devices % count == 0), room)
