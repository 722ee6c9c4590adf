"""A built fabric beside the solution that it was cabled from."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from fabopt.audit.intended import Intended
from fabopt.audit.records import Difference, Fault
from fabopt.errors import InputError
from fabopt.fabric.graph import UNKNOWN, FabricGraph, Links
from fabopt.fabric.imported.peers import link_counts, usual
from fabopt.fabric.imported.survey import ImportedFabric
from fabopt.fabric.port_names import named_links
from fabopt.structs import Flags, Ints
from fabopt.wording import counted, printable

_Ports = list[tuple[str, str]]
"""By link, the names of the ports at its two ends."""
_PREFIX = re.compile(r"^\D*0*(?=\d+$)")


class _Link(NamedTuple):
    """Its lower end first. A port that the file does not give is empty, and a speed 0."""

    a: int
    a_port: str
    b: int
    b_port: str
    gbps: int


class Plan:
    """Hosts are matched by name, and switches by name or else by what is plugged into them."""

    def __init__(self, fabric: ImportedFabric, planned: FabricGraph) -> None:
        self._fabric, self._planned = fabric, planned
        self.notes: list[str] = []
        self._links = planned.links.select(planned.is_fabric_link)
        count = int(np.count_nonzero(planned.devices.network == 0))
        self._tier = planned.devices.tier[:count]
        self._planned_names = planned.device_names[:count]
        self._match = self._matched()
        # Absent switches are numbered next, as in `Intended`, and absent hosts last.
        absent = np.flatnonzero(self._match == UNKNOWN)
        self._absent = absent[np.argsort(self._tier[absent] == 0, kind="stable")]
        self._match[self._absent] = len(fabric.names) + np.arange(len(absent))
        self._names = fabric.names + [self._planned_names[device] for device in self._absent]

    def built_name(self, planned_device: int) -> str:
        """What the file calls a device of the plan; the plan's own name if it is absent."""
        return self._names[int(self._match[planned_device])]

    def _matched(self) -> Ints:
        fabric, hosts = self._fabric, self._fabric.graph.hierarchy.hosts
        number = {
            name.casefold().partition(".")[0]: i for i, name in enumerate(fabric.names[:hosts])
        }
        number |= {name.casefold(): index for index, name in enumerate(fabric.names)}
        match = np.array([number.get(name.casefold(), UNKNOWN) for name in self._planned_names])
        match[(match < hosts) != (self._tier == 0)] = UNKNOWN
        if (match[self._tier == 0] == UNKNOWN).all():
            raise InputError(
                f"plan: it has no host of the fabric: its first is {self._planned_names[0]}, and "
                f"the fabric's {printable(fabric.names[0]):.80}; give their pattern as host_names"
            )
        for tier in range(1, self._tier.max() + 1):
            for by_port in (True, False):
                if (match[self._tier == tier] == UNKNOWN).any():
                    self._match_tier(match, tier, by_port)
        return match

    def _match_tier(self, match: Ints, tier: int, by_port: bool) -> None:
        """Each link from below votes for the switch that it does lead to."""
        built, planned, taken = self._fabric.graph.links, self._links, set(match.tolist())
        uppers = defaultdict[tuple[int, int], set[int]](set)
        for a, port, b in zip(
            built.a.tolist(), built.a_port.tolist(), built.b.tolist(), strict=True
        ):
            if b not in taken:
                uppers[a, port * by_port].add(b)
        planned = planned.select((self._tier[planned.b] == tier) & (match[planned.b] == UNKNOWN))
        ends = zip(
            match[planned.a].tolist(), planned.a_port.tolist(), planned.b.tolist(), strict=True
        )
        votes = Counter((b, upper) for a, port, b in ends for upper in uppers[a, port * by_port])
        for switch, upper in sorted(votes, key=lambda pair: (-votes[pair], pair)):
            if match[switch] == UNKNOWN and upper not in taken:
                match[switch] = upper
                taken.add(upper)

    def intended(self, by_peers: Intended) -> Intended:
        """`by_peers` serves for the hosts' ports, if the plan has another number of them."""
        fabric, links, match = self._fabric, self._links, self._match
        tiers, hosts = fabric.graph.devices.tier, fabric.graph.hierarchy.hosts
        lower, upper = self._tier[links.a], self._tier[links.b]
        stages = set(zip(lower.tolist(), upper.tolist(), strict=True))
        speeds = {(a, b): usual(links.gbps[(lower == a) & (upper == b)]) for a, b in stages}
        leaves = np.where(by_peers.port_leaves < len(tiers), by_peers.port_leaves, UNKNOWN)
        result = Intended(list(fabric.names), tiers.tolist(), leaves, by_peers.gbps | speeds)
        for switch in self._absent[self._tier[self._absent] > 0].tolist():
            result.add_switch(self._planned_names[switch], int(self._tier[switch]))
        ports = links.select((lower == 0) & np.isin(match[links.a], fabric.compute_hosts))
        if ports.a_port.max(initial=0) == leaves.shape[1]:
            leaves[match[ports.a], ports.a_port - 1] = match[ports.b]
        built, shape = fabric.graph.links, (len(self._names), len(self._names))
        a, b = match[links.a[lower > 0]], match[links.b[lower > 0]]
        turned = (lower == upper)[lower > 0] & (a > b)
        due = link_counts(np.where(turned, b, a), np.where(turned, a, b), shape)
        has = link_counts(built.a[built.a >= hosts], built.b[built.a >= hosts], shape)
        short, lacking = (due - has).sum(axis=1), (due - has).tocoo()
        # An uplink that leads to the wrong switch differs from the plan, but is not missing.
        for switch, above, count in zip(
            *(c.tolist() for c in (*lacking.coords, lacking.data)), strict=True
        ):
            if (count := min(count, int(short[switch]))) > 0:
                result.missing.setdefault(switch, Counter())[above] = count
                short[switch] -= count
        return result

    def differences(self, managers: set[str]) -> Iterator[Fault]:
        """The links of a device that only one side has are told as that device.

        The managers' links are judged apart, so none of them stands in for a planned link.
        """
        fabric, match, links = self._fabric, self._match, self._links
        built = fabric.graph.links
        planned = links._replace(a=match[links.a], b=match[links.b])
        is_extra = ~np.isin(np.arange(len(self._names)), match)
        is_absent = np.arange(len(self._names)) >= len(fabric.names)
        sides: list[tuple[Difference, Flags, Links, str]] = [
            ("missing-device", is_absent, planned, "is planned with {}, and absent"),
            ("extra-device", is_extra, built, "has {}, and is not in the plan"),
        ]
        for difference, is_odd, side, words in sides:
            counts = np.bincount(np.append(side.a, side.b), minlength=len(is_odd))
            for device in np.flatnonzero(is_odd).tolist():
                yield self._fault(difference, device, words.format(counted(counts[device], "link")))
        due_ports, ports = self._switch_ports(planned)
        wanted, found = Counter(self._rows(planned, due_ports)), Counter(self._rows(built, ports))
        missing = list((wanted - found).elements())
        extra = [x for x in (found - wanted).elements() if self._names[x.a] not in managers]
        for due, link in _pairs(missing, extra, lambda link: link._replace(gbps=0)):
            words = f"{self._path(link)} runs at {link.gbps} Gb/s; the plan has {due.gbps}"
            if link.gbps:
                yield self._fault("speed", link.a, words, link, due.gbps)
        for due, link in _pairs(missing, extra, lambda link: (link.a, link.a_port)):
            yield self._fault(
                "moved-link", link.a, f"{self._path(link)} should lead to {self._far(due)}", link
            )
        for due, link in _pairs(missing, extra, lambda link: (link.b, link.b_port)):
            start = self._names[due.a] + (f" port {due.a_port}" if due.a_port else "")
            yield self._fault(
                "moved-link", link.a, f"{self._path(link)} should come from {start}", link
            )
        for link in missing:
            if not (is_absent[link.a] or is_absent[link.b]):
                yield self._fault("missing-link", link.a, f"{self._path(link)} is absent", link)
        for link in extra:
            if not (is_extra[link.a] or is_extra[link.b]):
                yield self._fault(
                    "extra-link", link.a, f"{self._path(link)} is not in the plan", link
                )

    def _switch_ports(self, planned: Links) -> tuple[_Ports, _Ports]:
        """The planned and the built, in the one spelling in which most of them agree."""
        built = self._fabric.graph.links
        ports = [(cable.a_port, cable.b_port) for cable in self._fabric.cables]
        numbers = _numbered(planned)
        if (built.b_port > 0).all():
            return numbers, _numbered(built)
        if all(port for _, port in ports):
            is_compute = self._planned.is_fabric_link.tolist()
            names = [(x.a_port, x.b_port) for x in named_links(self._planned) if is_compute[x.link]]
            as_numbers = [(_PREFIX.sub("", a), _PREFIX.sub("", b)) for a, b in ports]
            spellings = [(names, ports), (numbers, as_numbers)]
            agreed = [len(self._ends(planned, x) & self._ends(built, y)) for x, y in spellings]
            due, has = spellings[agreed.index(max(agreed))]
            is_known = {port for _, port in has} <= {port for _, port in due}
            if is_known or 2 * max(agreed) > min(len(ports), len(numbers)):
                return due, has
            self.notes.append(
                f"Switch ports are not compared: the file's, such as {printable(ports[0][1]):.40}, "
                f"are mostly not the plan's, such as {names[0][1]} or {numbers[0][1]}."
            )
        return [("", "")] * len(numbers), [("", "")] * len(ports)

    def _ends(self, links: Links, ports: _Ports) -> set[_Link]:
        return {link._replace(gbps=0) for link in self._rows(links, ports)}

    def _rows(self, links: Links, ports: _Ports) -> Iterator[_Link]:
        """With only what the file can tell. A host's ports go by the order of its adapters."""
        fabric = self._fabric
        is_host = (np.append(fabric.graph.devices.tier, self._tier[self._absent]) == 0).tolist()
        uses = Counter(fabric.adapters.values())
        adapters = {
            port + 1: name if uses[port] == 1 else str(port + 1)
            for name, port in fabric.adapters.items()
        }
        # An adapter that every host lacks shifts the order of the others.
        if self._links.a_port[self._tier[self._links.a] == 0].max() > fabric.homes.shape[1]:
            adapters = {}
        columns = links.a, links.a_port, links.b, links.gbps * fabric.graph.links.gbps.any()
        for a, number, b, gbps, (a_port, b_port) in zip(
            *(column.tolist() for column in columns), ports, strict=True
        ):
            if is_host[a]:
                yield _Link(a, adapters.get(number, ""), b, b_port, gbps)
            elif a > b:
                yield _Link(b, b_port, a, a_port, gbps)
            else:
                yield _Link(a, a_port, b, b_port, gbps)

    def _far(self, link: _Link) -> str:
        return self._names[link.b] + (f" port {link.b_port}" if link.b_port else "")

    def _path(self, link: _Link) -> str:
        return f"{f'port {link.a_port}' if link.a_port else 'a link'} to {self._far(link)}"

    def _fault(
        self,
        difference: Difference,
        device: int,
        detail: str,
        link: _Link | None = None,
        expected_gbps: int | None = None,
    ) -> Fault:
        return Fault(
            kind="differs-from-plan",
            difference=difference,
            device=self._names[device],
            detail=detail,
            ports=(link.a_port,) if link and link.a_port else (),
            peers=(self._names[link.b],) if link else (),
            gbps=link.gbps if link and expected_gbps else None,
            expected_gbps=expected_gbps,
        )


def _numbered(links: Links) -> _Ports:
    pairs = zip(links.a_port.tolist(), links.b_port.tolist(), strict=True)
    return [(str(a), str(b)) for a, b in pairs]


def _pairs(
    missing: list[_Link], extra: list[_Link], key: Callable[[_Link], Hashable]
) -> list[tuple[_Link, _Link]]:
    """Takes out of both lists the links that agree in `key`."""
    waiting = defaultdict[Hashable, list[_Link]](list)
    for link in missing:
        waiting[key(link)].append(link)
    pairs, unpaired = [], []
    for link in extra:
        if dues := waiting.get(key(link)):
            pairs.append((dues.pop(), link))
        else:
            unpaired.append(link)
    missing[:], extra[:] = [link for links in waiting.values() for link in links], unpaired
    return pairs
