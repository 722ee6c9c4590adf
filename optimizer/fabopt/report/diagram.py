"""The topology diagram, and the tables beside it."""

from bisect import bisect
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from fabopt.fabric.costing.bill import Bill
from fabopt.fabric.description import Fabric
from fabopt.fabric.figures import Figures
from fabopt.fabric.graph import NETWORKS
from fabopt.report.drawing import PAGE_WIDTH, Drawing, line
from fabopt.report.group_names import group_noun, network_name
from fabopt.report.page import Table, facts
from fabopt.report.schematic import PADDING, SKIP_WIDTH, Box, Group, Schematic
from fabopt.solution.phrases import tier_name
from fabopt.wording import counted, percent, ratio, significant

_LABELS_WIDTH = 168
_TIER_PITCH = 84
_BOX_HEIGHT = 16
_CROWD_OF_LINES = 90
_CAPTION_HEIGHT = 21
_CAPTION_LINE = 13
_MEDIA = {"cat6": "Cat 6", "multimode": "multimode optics", "coherent": "coherent optics"}
_MEDIA |= {"dac": "passive copper", "acc": "active copper", "aec": "retimed copper"}
_MEDIA |= {"aoc": "active optical", "dr": "DR optics", "fr": "FR optics", "lr": "LR optics"}


class Topology(NamedTuple):
    """The page's section on the fabric's shape."""

    diagram: Markup
    key: str
    tables: list[Table]


def topology(bill: Bill, fabric: Fabric, figures: Figures | None) -> Topology:
    diagram = _Diagram(bill, fabric)
    tables = [_figures(figures)] if figures and fabric.tiers else []
    tables += [_links(bill)] if bill.classes else []
    return Topology(diagram.draw(), diagram.key(), tables)


class _Diagram:
    def __init__(self, bill: Bill, fabric: Fabric) -> None:
        self.graph = bill.graph
        self.hierarchy = bill.graph.hierarchy
        self.fabric = fabric
        width = PAGE_WIDTH - _LABELS_WIDTH if fabric.tiers else 220
        self.schematic = Schematic(self.graph, fabric.planes, _LABELS_WIDTH, width)
        self.top = self.hierarchy.top
        self.has_roof = not self.hierarchy.topology.has_core
        self.floor_y = 22 + _TIER_PITCH * (fabric.tier_count + (0.85 if self.has_roof else 0.0))
        self.drawing = Drawing(PAGE_WIDTH, self._bottom(self.top) + 2, "Topology diagram")

    def draw(self) -> Markup:
        for group in self.schematic.root.walk()[1:]:
            self._draw_group(group)
        self._draw_links()
        if self.has_roof:
            self._draw_roof()
        for box in self.schematic.boxes:
            self._draw_box(box)
        self._draw_labels()
        return self.drawing.markup()

    def key(self) -> str:
        fabric, boxes, notes = self.fabric, self.schematic.boxes, []
        if any(box.marked for box in boxes):
            first = (
                f"plane 1 of {fabric.planes}" if fabric.planes > 1 else f"rail 1 of {fabric.rails}"
            )
            notes += [f"Orange boxes hold {first}."]
        if any(box.devices > 1 for box in boxes):
            notes += ["A box with a number or a shadow stands for several devices."]
        if fabric.tiers:
            notes += ["A line stands for all links between two boxes."]
        if self.hierarchy.topology.is_meshed:
            notes += ["An arc stands for the direct links between two islands' spines."]
        if self.hierarchy.is_routed:
            notes += ["Each island is an InfiniBand subnet, and the top tier routes between them."]
        return " ".join(notes)

    def _y(self, tier: float) -> float:
        return self.floor_y - _TIER_PITCH * tier

    def _bottom(self, level: int) -> float:
        return self.floor_y + _BOX_HEIGHT / 2 + 4 + _CAPTION_LINE + _CAPTION_HEIGHT * level

    def _draw_group(self, group: Group) -> None:
        drawing = self.drawing
        level = group.level
        units = self.hierarchy.tree[group.level]
        top = self._y(min(level, self.fabric.tier_count)) - 18
        bottom = self._bottom(level)
        drawing.rect(group.x, top, group.width, bottom - top, f"group level{min(level, 3)}")
        node, campus = self.graph.servers.node, self.graph.campus
        middle = group.x + group.width / 2
        name = f"{group_noun(self.hierarchy, level).capitalize()} {group.index + 1:,}"
        name = name if self.fabric.tiers else "Scale-up domain"
        gpus = counted(int(units.nodes[group.index]) * node.gpus, "GPU")
        if level == self.top and len(campus.halls) > 1:
            gpus += f" in {campus.hall_names[units.hall[group.index]]}"
        if level == 1:
            drawing.text(middle, bottom - 7 - _CAPTION_LINE, name, "middle small", group.width)
            drawing.text(middle, bottom - 7, gpus, "middle small soft", group.width * 1.1)
        else:
            style = "middle strong" if level == self.top else "middle"
            drawing.text(middle, bottom - 6, f"{name}: {gpus}", style, group.width)
        if group.skipped:
            x = group.x + group.width + SKIP_WIDTH / 2
            y = self._y(0.5)
            drawing.text(x, y, f"+{group.skipped:,}", "middle strong")
            drawing.text(x, y + _CAPTION_LINE, "more", "middle small soft")

    def _draw_links(self) -> None:
        steps: dict[tuple[bool, int], list[str]] = defaultdict(list)
        for lower, upper in self.schematic.joins:
            if lower.tier < upper.tier:
                start = self._y(lower.tier) - _BOX_HEIGHT / 2
                end = self._y(upper.tier) + _BOX_HEIGHT / 2
                steps[lower.marked or upper.marked, lower.tier].append(
                    line(lower.x, start, upper.x, end)
                )
        for (marked, _), lines in sorted(steps.items()):
            style = "link marked" if marked else "link"
            if len(lines) > _CROWD_OF_LINES:
                style += " faint"
            self.drawing.path("".join(lines), style)

    def _draw_roof(self) -> None:
        """What joins the islands where no tier does."""
        root = self.schematic.root
        y = self._y(self.fabric.tier_count) - 18
        middles = [island.x + island.width / 2 for island in root.children]
        if not self.hierarchy.topology.joins_islands:
            self.drawing.path("".join(line(x, y, x, 30) for x in middles), "link dashed")
            self.drawing.rect(root.x + PADDING, 8, root.width - 2 * PADDING, 22, "side")
            label = "Front-end network: the only path between islands"
            self.drawing.text(root.x + root.width / 2, 23, label, "middle")
            return
        lefts = [island.x for island in root.children]
        pairs = {
            tuple(sorted(bisect(lefts, box.x) - 1 for box in join))
            for join in self.schematic.joins
            if join[0].tier == join[1].tier
        }
        for first, second in sorted(pairs):
            start = middles[first]
            end = middles[second]
            apart = second - first
            rise = y - 130 * (apart / len(middles)) ** 0.7
            shift = 24 * (len(middles) - apart - 1)
            steps = f"M{start + shift:.1f} {y}Q{(start + end) / 2:.1f} {rise:.1f}"
            self.drawing.path(f"{steps} {end - shift:.1f} {y}", "link global")

    def _draw_box(self, box: Box) -> None:
        style = "marked" if box.marked else "switch" if box.tier else "server"
        x, y = box.x - box.width / 2, self._y(box.tier) - _BOX_HEIGHT / 2
        has_number = box.devices > 1 and box.width >= 6 * len(str(box.devices)) + 3
        if box.devices > 1 and not has_number:
            self.drawing.rect(x + 1.5, y - 2, box.width, _BOX_HEIGHT, f"box shadow {style}")
        hint = counted(box.devices, *(("switch", "switches") if box.tier else ("server",)))
        self.drawing.rect(x, y, box.width, _BOX_HEIGHT, f"box {style}", hint)
        if has_number:
            self.drawing.text(
                box.x,
                y + 11.5,
                str(box.devices),
                "middle tiny light" if box.tier else "middle tiny",
            )

    def _draw_labels(self) -> None:
        node, fabric, links = self.graph.servers.node, self.fabric, self.graph.training_links
        self._label(0, "Servers", f"{self.hierarchy.nodes:,} \u00d7 {node.name}")
        lower_tiers = self.graph.devices.tier[links.a]
        counts = np.bincount(lower_tiers).tolist()
        ratios = {self.top: fabric.island_oversubscription, 1: fabric.leaf_oversubscription}
        for index, tier in enumerate(fabric.tiers):
            name = tier_name(index, fabric.tier_count).capitalize()
            self._label(index + 1, name, f"{tier.count:,} \u00d7 {tier.switch}")
            ports = f"{tier.down} down" + (f", {tier.up} up" if tier.up else "")
            if tier.up and (thinning := ratios.get(index + 1)):
                ports += f" ({ratio(thinning)})"
            self.drawing.text(0, self._y(index + 1) + 20, ports, "small soft")
        for index, count in enumerate(counts):
            gbps = int(links.gbps[(lower_tiers == index).argmax()])
            text = f"{counted(count, 'link')} of {gbps:,}G"
            self.drawing.text(0, self._y(index + 0.5) + 4, text, "small accent")

    def _label(self, tier: int, name: str, detail: str) -> None:
        self.drawing.text(0, self._y(tier) - 8, name, "large strong")
        self.drawing.text(0, self._y(tier) + 7, detail, room=_LABELS_WIDTH)


def _figures(figures: Figures) -> Table:
    rows = [
        ("Bisection bandwidth", f"{significant(figures.bisection_tbps)} Tb/s"),
        ("Share of a non-blocking fabric's", percent(figures.bisection_share)),
        ("All-to-all rate of a GPU", f"{significant(figures.all_to_all_gbps)} Gb/s"),
        ("Switches on the longest path", str(figures.hops)),
        ("Links that are copper", percent(figures.copper_share)),
        ("GPUs that one switch failure cuts off", f"{figures.gpus_cut_off:,}"),
    ]
    return facts("The compute fabric at line rate", rows)


def _links(bill: Bill) -> Table:
    counts: Counter[tuple[str, str]] = Counter()
    longest_m: dict[tuple[str, str], float] = {}
    for kind in sorted(bill.classes, key=lambda kind: NETWORKS.index(kind.network)):
        key = network_name(kind.network), _MEDIA[kind.hookup.kind]
        counts[key] += kind.links
        longest_m[key] = max(longest_m.get(key, 0), kind.length_m)
    rows = [(*key, f"{count:,}", f"{longest_m[key]:,g} m") for key, count in counts.items()]
    return Table("Links of all networks", ("Network", "Medium", ">Links", ">Longest"), rows)
