"""The output of `ibnetdiscover`, as records or with `-p` as a line for each port."""

import io
import re
from collections import Counter
from typing import NamedTuple

from fabopt.errors import InputError
from fabopt.files import StrPath
from fabopt.readers.cabling.cables import UNKNOWN_GBPS, Cable, Cabling, line_error, quoted
from fabopt.wording import counted

# As links are sold: 4xQDR is 40 Gb/s.
_LANE_GBPS = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10, "FDR": 14, "EDR": 25}
_LANE_GBPS |= {"HDR": 50, "NDR": 100, "XDR": 200}

# A terminal's log may have lost the tabs, so no space is required where one stood.
_HEADER_START = r'(Switch|Ca|Rt)[ \t]*\d{1,4}[ \t]*"'
_PORT_START = r"(CA|SW|RT) +\d+ +(\d{1,4}) +0x"
SIGNATURE = re.compile(
    rf"^[ \t]*(?:{_HEADER_START}|{_PORT_START}|(?:switch|ca)guid=0x|# Topology file: )", re.M
)
_PORT = r"\[(\d{1,4})\](?:\[ext \d+\])?(?:\([0-9a-fA-F]+\))?"
_HEADER = re.compile(rf'{_HEADER_START}([^"]+)"\s*(?:#\s*"(.*)"[^"]*)?')
_LINK = re.compile(rf'{_PORT}\s*"([^"]+)"\s*{_PORT}\s*(#.*)?')
_RATE = re.compile(r" (\d{1,2})x(\S+)")
_PORT_LINE = re.compile(
    rf"{_PORT_START}([0-9a-fA-F]{{16}}) +(\d{{1,2}}|\?+)x? +(\S+) +"
    r"(?:- +(?:CA|SW|RT) +\d+ +(\d{1,4}) +0x([0-9a-fA-F]{16}) +\( '(.*?)' - '.*' \)|'(.*)')"
)
_MEANT = re.compile(rf'\[\d+\][\s("\[]|\[\d*\]?$|{_HEADER_START}|{_PORT_START}')
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\][^\x07\n]{0,200}\x07)")

_MANAGED = re.compile(r"MF\d+;(.+):[^:/]+((?:/[LS]\d+)?)(/U\d+)")
_NO_HOST_NAME = re.compile(
    r"$|(?:localhost(?:\.localdomain)?|ubuntu|\(none\)|MT\d{4,5}|Mellanox|QLogic|ConnectX\S*)"
    r"(?: |$)"
)
_AGAIN = "run ibnetdiscover again and save all of its output"


class _Node(NamedTuple):
    kind: str
    """S for a switch, C for an adapter, R for a router."""
    description: str
    line: int


class _End(NamedTuple):
    """What a node says is at one of its ports."""

    peer: str
    peer_port: int
    gbps: int
    line: int


def parse_ibnetdiscover(path: StrPath, text: str) -> Cabling:
    """Banners, prompts and warnings are skipped. Both ends of each link must agree."""
    dump = _Dump(path)
    for number, line in enumerate(io.StringIO(_TERMINAL_CODES.sub("", text), newline=None), 1):
        dump.read(line.strip(), number)
    return dump.cabling()


class _Dump:
    """Nodes are keyed by their GUIDs, since descriptions and LIDs repeat."""

    def __init__(self, path: StrPath) -> None:
        self._path = path
        self._nodes: dict[str, _Node] = {}
        self._ends: dict[tuple[str, int], _End] = {}
        self._gbps_of_tail: dict[str, int] = {}
        self._current = ""

    def read(self, line: str, number: int) -> None:
        if link := _LINK.fullmatch(line):
            if not self._current:
                raise line_error(self._path, number, f"a link of no node; {_AGAIN}")
            own_port, peer, peer_port, comment = link.groups("")
            _, quote, tail = comment.rpartition('"')
            if (gbps := self._gbps_of_tail.get(tail)) is None:
                gbps = self._read_tail(tail, bool(quote), number)
            self._add_end(self._current, int(own_port), _End(peer, int(peer_port), gbps, number))
        elif not _MEANT.match(line):
            return
        elif header := _HEADER.fullmatch(line):
            self._current = header[2]
            if earlier := self._nodes.get(header[2]):
                problem = f"{quoted(header[2])} has a record on line {earlier.line} already"
                raise line_error(self._path, number, f"{problem}; keep one dump in the file")
            self._nodes[header[2]] = _Node(header[1][0], header[3] or "", number)
        elif port := _PORT_LINE.fullmatch(line):
            kind, own_port, guid, width, speed, peer_port, peer, linked, down = port.groups()
            self._nodes.setdefault(guid, _Node(kind[0], linked or down or "", number))
            if peer:
                end = _End(peer, int(peer_port), self._gbps(width, speed, number), number)
                self._add_end(guid, int(own_port), end)
        else:
            raise line_error(
                self._path, number, f"{quoted(line)} is cut short or garbled; {_AGAIN}"
            )

    def _read_tail(self, tail: str, needs_speed: bool, line: int) -> int:
        """The speed in what follows a link's last quotation mark. Most such texts recur."""
        if rate := _RATE.search(tail):
            return self._gbps_of_tail.setdefault(tail, self._gbps(rate[1], rate[2], line))
        if needs_speed:
            raise line_error(self._path, line, f"the line ends before its speed; {_AGAIN}")
        return UNKNOWN_GBPS

    def _gbps(self, width: str, speed: str, line: int) -> int:
        if "?" in width + speed:
            return UNKNOWN_GBPS
        if speed not in _LANE_GBPS:
            known = ", ".join(_LANE_GBPS)
            raise line_error(self._path, line, f"the speed {quoted(speed)} is none of {known}")
        return round(int(width) * _LANE_GBPS[speed])

    def _add_end(self, node: str, port: int, end: _End) -> None:
        earlier = self._ends.setdefault((node, port), end)
        if earlier is not end:
            problem = f"{self._port(node, port)} is on line {earlier.line} already"
            raise line_error(self._path, end.line, f"{problem}; keep one dump in the file")

    def _port(self, node: str, port: int) -> str:
        known = self._nodes.get(node)
        return (
            f"port {port} of {quoted(known.description if known and known.description else node)}"
        )

    def _check(self, node: str, port: int, end: _End) -> None:
        back = self._ends.get((end.peer, end.peer_port))
        if back and (back.peer, back.peer_port, back.gbps) == (node, port, end.gbps):
            return
        if back is None:
            problem = "which the file does not list, so it is cut short or edited"
        elif (back.peer, back.peer_port) == (node, port):
            problem = f"at {end.gbps} Gb/s, but line {back.line} says {back.gbps} Gb/s"
        else:
            problem = f"which line {back.line} links to {self._port(back.peer, back.peer_port)}"
        link = f"{self._port(node, port)} leads to {self._port(end.peer, end.peer_port)}"
        raise line_error(self._path, end.line, f"{link}, {problem}; {_AGAIN}")

    def cabling(self) -> Cabling:
        if not self._ends:
            raise InputError(f"{self._path}: line 1: the dump lists no link; {_AGAIN}")
        result = Cabling(self._path, "ibnetdiscover")
        switches = _switch_names(self._nodes)
        result.is_host = dict.fromkeys(switches.values(), False)
        adapters = self._adapters(result)
        loops = 0
        for (node, port), end in self._ends.items():
            self._check(node, port, end)
            far = end.peer, end.peer_port
            if far < (node, port):
                continue
            one = (switches[node], str(port)) if node in switches else adapters.get((node, port))
            other = (switches[end.peer], str(far[1])) if end.peer in switches else adapters.get(far)
            if one and other and one[0] == other[0]:
                loops += 1
            elif one and other:
                result.cables.append(Cable(*one, *other, end.gbps, end.line))
        if loops:
            result.notes.append(f"Left out: {counted(loops, 'link')} from a device to itself.")
        return result

    def _adapters(self, result: Cabling) -> dict[tuple[str, int], tuple[str, str]]:
        """The host and name of each adapter's port. SHARP's nodes are parts of their switches."""
        named = {}
        for node, port in self._ends:
            kind, description, _ = self._nodes[node]
            if kind != "S" and description.endswith("Aggregation Node"):
                result.aggregation_nodes += 1
            elif kind != "S":
                host, _, adapter = description.strip().partition(" ")
                named[node, port] = host, adapter.strip() + (f"/{port}" if port > 1 else "")
        # Where two adapters bear one name, several machines share that host name.
        shared = {
            host for (host, name), uses in Counter(named.values()).items() if name and uses > 1
        }
        shared.update(result.is_host)
        for (node, port), (host, _) in named.items():
            if host in shared or self._nodes[node].kind == "R" or _NO_HOST_NAME.match(host):
                host = f"adapter {node}"
                named[node, port] = host, str(port)
                result.unnamed.add(host)
            result.is_host[host] = True
        return named


def _switch_names(nodes: dict[str, _Node]) -> dict[str, str]:
    """`MF0;leaf1:MQM9700/U1` is `leaf1`, and a director's chip is such as `core1/L20/U2`."""
    names = {}
    for guid, (kind, description, _) in nodes.items():
        if kind == "S":
            names[guid] = description.strip() or guid
            if managed := _MANAGED.fullmatch(description.strip()):
                host, module, chip = managed.groups()
                names[guid] = host + module + (chip if module or chip != "/U1" else "")
    uses = Counter(names.values())
    return {guid: name if uses[name] == 1 else f"{name} {guid}" for guid, name in names.items()}
