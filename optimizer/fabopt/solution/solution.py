"""The answer to an instance: one record that stands alone."""

from pydantic import field_validator

from fabopt import files
from fabopt.catalog.catalog import Catalog
from fabopt.instance.instance import Instance
from fabopt.performance.constants import TimeModel
from fabopt.record import Record
from fabopt.solution import notebook, phrases
from fabopt.solution.blocks import DesignResult, SearchReport
from fabopt.solution.campuses import phrases as campus_phrases
from fabopt.solution.explanation import Explanation
from fabopt.solution.growth_records import HeldBack, PhaseResult, Step, Upgrades
from fabopt.solution.stress import margin_sentence, of_all_campuses


class Growth(Record):
    """The plan that a solution is a phase of."""

    phases: tuple[PhaseResult, ...]
    held_back: HeldBack
    final: "Solution"
    """At the last size. A phase repeats its `status`, `objective`, `bound` and `gap`."""


class Expansion(Step):
    """How a solution grew out of an installed one."""

    before: "Solution"


class Solution(DesignResult):
    """A design with its proof, or the reason why there is none."""

    campuses: tuple["Solution", ...] = ()
    """On a site of several, each that is used, with its own fabric. `fabric` is then null."""
    part_of: str | None = None
    """Of one such campus, the name of the whole."""
    growth: Growth | None = None
    expansion: Expansion | None = None
    upgrades: Upgrades | None = None
    explanation: Explanation = Explanation()
    search: SearchReport
    fabopt_version: str
    instance: Instance
    catalog: Catalog
    """The entries that the design uses."""
    time_model: TimeModel

    @field_validator("instance", mode="before")
    @classmethod
    def _side_networks_as_saved(cls, instance: object) -> object:
        """Release 0.1.0 cabled only hosts to them, and its files lack these two fields."""
        if isinstance(instance, dict) and isinstance(saved := instance.get("networks"), dict):
            return instance | {"networks": {"endpoints": (), "link_switches": False} | saved}
        return instance

    def save(self, path: files.StrPath) -> None:
        """Writes the solution as JSON, whole or not at all."""
        files.write_record(path, self)

    def leaf_positions(self) -> set[str]:
        earlier = self.expansion.before.leaf_positions() if self.expansion else set()
        return earlier | super().leaf_positions()

    def proof_sentence(self) -> str:
        """The status, and what is proven."""
        if self.part_of:
            return (
                f"This is one campus of {self.part_of}, which holds the proof. Its bill leaves out "
                "the spans, and of a job that crosses them it has only a part."
            )
        if self.growth:
            size, proof = self.instance.growth[-1], self.growth.final.proof_sentence()
            return f"At the final size of {size:,} GPUs, {proof[0].lower()}{proof[1:]}"
        stop = phrases.stop_sentence(self.search)
        if self.upgrades:
            return f"{stop}These are the upgrades that were found; a better one may exist."
        if self.expansion:
            return f"{stop}This is the cheapest expansion that was found; a cheaper one may exist."
        proof = stop + phrases.bound_sentence(self, self.search.gap_asked)
        if self.campuses and self.status == "feasible" and not stop:
            proof += campus_phrases.open_gap_sentence(self)
        return proof

    def assurances(self) -> list[str]:
        """What the margin for other workloads cost and bought, and whether the winner is safe."""
        sentences = [check.text for check in self.explanation.checks]
        cost, margin = (
            self.growth.final.cost if self.growth else self.cost,
            self.instance.max_other_slowdown,
        )
        if self.other_workloads and cost and margin:
            sentences.insert(0, margin_sentence(self.other_workloads, margin, cost.total_usd))
        margins = [campus.other_workloads for campus in self.campuses if campus.other_workloads]
        if margins and cost and margin:
            text = margin_sentence(of_all_campuses(margins), margin, cost.total_usd)
            sentences.insert(0, f"Within each campus, {text[0].lower()}{text[1:]}")
        return sentences

    def port_speeds(self) -> list[tuple[int, int]]:
        """By tier, the Gb/s of a port down and of a port up."""
        if not (self.compute and self.fabric):
            return []
        host_gbps = int(self.catalog.nics[self.compute.nic].gbps) // self.fabric.nic_ports
        up_gbps = self.fabric.uplink_gbps or host_gbps
        return [(up_gbps if tier else host_gbps, up_gbps) for tier in range(len(self.fabric.tiers))]

    def __str__(self) -> str:
        # A campus's step time is that of its part, and not the job's.
        return notebook.brief(self.model_copy(update={"jobs": ()}) if self.part_of else self)

    def __repr__(self) -> str:
        return f"<Solution {self}>"

    def _repr_html_(self) -> str:
        site = notebook.Site(self.campuses, self.instance, self.catalog)
        return notebook.html_table(self, self.proof_sentence(), self.explanation.summary, site)
