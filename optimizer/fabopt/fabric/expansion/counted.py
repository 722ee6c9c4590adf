"""A design whose floor plan has a history, so that only its graph tells its totals."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fabopt.catalog.parts import COPPER_KINDS
from fabopt.fabric.costing.bill import Bill
from fabopt.fabric.costing.totals import COPPER_HOST_LINKS, COPPER_LINKS, USD, WATTS, Totals
from fabopt.fabric.graph import FabricGraph
from fabopt.fabric.wiring import WiredDesign
from fabopt.structs import Floats


@dataclass(frozen=True, eq=False)
class CountedDesign(WiredDesign):
    """A subclass builds its graph, which is then kept."""

    @abstractmethod
    def build_graph(self) -> FabricGraph: ...

    def own_graph(self) -> FabricGraph:
        return self.bill.graph

    @cached_property
    def bill(self) -> Bill:
        return Bill(self.build_graph())

    @cached_property
    def hall_totals(self) -> Floats:
        """What the scores need: watts by hall, and money and copper links under the core hall."""
        bill = self.bill
        rows = np.zeros((len(self.context.halls), len(Totals._fields)))
        rows[:, WATTS] = np.bincount(bill.graph.devices.hall, bill.device_power_w, len(rows))
        whole = rows[self.core]
        whole[USD] = sum(line.total_usd for line in bill.lines if line.item.network != "none")
        for kind in bill.classes:
            if kind.carries_training and kind.hookup.kind in COPPER_KINDS:
                whole[COPPER_LINKS] += kind.links
                if kind.link_type.lower is None:
                    whole[COPPER_HOST_LINKS] += kind.links
        return rows
