"""Exported fabrics, damaged at random and written as operators' tools write them.

Nothing here uses the product's readers or its inference.
"""

import csv
import random
import re
from collections import Counter, defaultdict
from functools import cache
from itertools import compress, permutations

import fabopt
from varied_instances import varied_instance

LANE_RATES = {25: "EDR", 50: "HDR", 100: "NDR", 200: "XDR"}
JOB = {"model": "qwen3-235b-a22b", "seq_len": 2048, "global_batch": 256, "layout": {"ep": 128}}


def small_data(**fabric):
    """24 servers on eight rails, in three blocks at 2:1."""
    pins = {"switch": "qm9700", "rails": 8, "tiers": [{"down": 8, "up": 4}, {}]}
    return {
        "compute": {"node": "dgx-h100", "gpus": 192},
        "fabric": pins | fabric,
        "networks": "lean",
    }


@cache
def small():
    return fabopt.solve(fabopt.parse_instance(small_data()), explain="none")


def varied_design(seed, most_nodes=100):
    """None if the seed gives no fabric."""
    data = varied_instance(seed, most_nodes, jobs=False)
    try:
        solution = fabopt.solve(fabopt.parse_instance(data), explain="none", gap=0.5)
    except fabopt.InputError:
        return None
    return solution if solution.fabric and solution.fabric.tiers else None


def exported(solution, folder):
    """The compute network's rows of the `links` export."""
    fabopt.export_solution(solution, "links", folder / "exported.csv")
    with (folder / "exported.csv").open(encoding="utf-8-sig", newline="") as stream:
        return [row for row in csv.DictReader(stream) if row["network"] == "compute"]


def is_host(name):
    return not name.startswith(("leaf", "spine", "agg", "core"))


def instance(**job):
    return fabopt.parse_instance(small_data() | {"jobs": [JOB | job]})


def of(rows, device):
    return [row for row in rows if row["a_device"] == device]


def swap(one, other):
    for column in ("b_device", "b_port"):
        one[column], other[column] = other[column], one[column]


def damaged(rows, seed, each=3):
    """The rows, and how often each (kind, device) must be found.

    No stage loses over a fifth of its devices or speeds, so the peers still show what is right.
    """
    rng, rows, faults = random.Random(seed), [dict(row) for row in rows], Counter()
    by_device, stages = defaultdict(list), defaultdict(list)
    for row in rows:
        by_device[row["a_device"]].append(row)
    for device in by_device:
        stages[device.rstrip("0123456789-") if not is_host(device) else "host"].append(device)
    on_leaf = Counter(row["b_device"] for row in rows)
    touched = set()
    for stage, devices in stages.items():
        for device in rng.sample(devices, min(3 * each, len(devices) // 5)):
            links = by_device[device]
            one, other = rng.choice(links), rng.choice(links)
            is_mesh = one["b_device"].rstrip("0123456789") == stage
            kind = rng.choice(["slow-link", "missing", "crossed-rail"])
            ends = {one["b_device"], other["b_device"]}
            # Two hosts that disagree about a leaf need a third to tell which is right.
            is_clear = touched.isdisjoint(ends) and min(map(on_leaf.get, ends)) > 2 * len(links)
            if kind == "crossed-rail" and stage == "host" and len(ends) == 2 and is_clear:
                swap(one, other)
                touched |= ends
            elif kind == "slow-link" or len(links) == 1:
                kind, one["gbps"] = "slow-link", str(int(one["gbps"]) // 2)
                device = min(device, one["b_device"]) if is_mesh else device
            elif stage == "host" and not is_clear:
                continue
            else:
                kind = "missing-adapter" if stage == "host" else "missing-uplink"
                rows.remove(one)
                touched.add(one["b_device"])
                if is_mesh:
                    faults[kind, one["b_device"]] = 1
            faults[kind, device] = faults[kind, device] * (kind == "slow-link") + 1
    return rows, faults


def found(audit):
    return Counter((f.kind, f.device) for f in audit.faults if f.kind != "differs-from-plan")


def write_rows(path, rows, columns=None):
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, columns or list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_plain(path, rows):
    return write_rows(path, rows, ["a_device", "b_device", "gbps"])


def write_netbox(path, rows):
    cables = [
        {"ID": index, "Label": "", "Status": "Connected", "Type": "MMF (OM4)"}
        | {f"Device {end.upper()}": row[f"{end}_device"] for end in "ab"}
        | {f"Termination {end.upper()}": f"p{row[f'{end}_port']}" for end in "ab"}
        for index, row in enumerate(rows)
    ]
    return write_rows(path, cables)


def write_ptm(path, rows):
    def end(row, side):
        name = row[f"{side}_device"]
        return f'"{name}":"{"eth" if is_host(name) else "swp"}{row[f"{side}_port"]}"'

    lines = [f'  {end(row, "a")} -- {end(row, "b")} [speed="{row["gbps"]}G"]\n' for row in rows]
    path.write_text(f'graph "fabric" {{\n{"".join(lines)}}}\n')
    return path


def _nodes(rows):
    """By (is adapter, description): its GUID and its links."""
    nodes = {}
    for row in rows:
        lanes = 4 if int(row["gbps"]) >= 100 else 1
        ends = [
            ((True, f"{name} mlx5_{int(port) - 1}"), 1)
            if is_host(name)
            else ((False, f"MF0;{name}:MQM9700/U1"), int(port))
            for name, port in ((row["a_device"], row["a_port"]), (row["b_device"], row["b_port"]))
        ]
        for (node, port), (peer, peer_port) in (ends, ends[::-1]):
            links = nodes.setdefault(node, (len(nodes) + 1, []))[1]
            links.append((port, peer, peer_port, lanes, LANE_RATES[int(row["gbps"]) // lanes]))
    return nodes


def write_records(path, rows):
    nodes, lines = (
        _nodes(rows),
        ["#", "# Topology file: generated on Wed Aug  6 16:11:23 2025", "#"],
    )

    def named(node):
        return f'"{"H" if node[0] else "S"}-{nodes[node][0]:016x}"'

    for node, (guid, links) in sorted(nodes.items()):
        kind, tail = ("Ca\t1", "") if node[0] else ("Switch\t65", " enhanced port 0 lid 1 lmc 0")
        lines += ["", "vendid=0x2c9", f'{kind} {named(node)}\t\t# "{node[1]}"{tail}']
        for port, peer, peer_port, lanes, rate in links:
            own, far = (
                f"({g:x}) " if n[0] else "" for n, g in ((node, guid), (peer, nodes[peer][0]))
            )
            link = f"[{port}]{own}\t{named(peer)}[{peer_port}]{far}"
            lines.append(f'{link}\t\t# "{peer[1]}" lid 2 {lanes}x{rate}')
    path.write_text("\n".join(lines) + "\n")
    return path


def write_ports(path, rows):
    nodes = _nodes(rows)

    def end(node, port):
        return f"{'CA' if node[0] else 'SW'} {7:5} {port:2} {nodes[node][0]:#018x}"

    path.write_text(
        "".join(
            f"{end(node, port)} {lanes}x {rate} - {end(peer, far)} ( '{node[1]}' - '{peer[1]}' )\n"
            for node, (_, links) in nodes.items()
            for port, peer, far, lanes, rate in links
        )
    )
    return path


WRITERS = {"links": write_rows, "records": write_records, "ports": write_ports, "ptm": write_ptm}


def round_trip(seed, folder, most_nodes=100):
    """What was done and what was found, without the plan and with it; None for no design."""
    if (solution := varied_design(seed, most_nodes)) is None:
        return None
    rows, faults = damaged(exported(solution, folder), seed)
    random.Random(seed).shuffle(rows)
    path = list(WRITERS.values())[seed % len(WRITERS)](folder / "fabric.txt", rows)
    return faults, fabopt.audit_fabric(path), fabopt.audit_fabric(path, plan=solution)


def differences(audit):
    return Counter(
        (fault.difference, frozenset([fault.device, *fault.peers]))
        for fault in audit.faults
        if fault.difference
    )


def dropped(pairs, rng, share=0.05):
    """Of links, each a pair of devices: whether each is kept, and the differences that result."""
    is_kept = [rng.random() >= share for _ in pairs]
    left = {device for pair in compress(pairs, is_kept) for device in pair}
    done = Counter()
    for pair, kept in zip(pairs, is_kept, strict=True):
        if not kept and left.issuperset(pair):
            done["missing-link", frozenset(pair)] += 1
        for device in set(pair) - left:
            done["missing-device", frozenset([device])] = 1
    return is_kept, done


def export_round_trip(solution, form, seed, folder):
    """An export loses 5% of its links, and two cables of one switch change ports."""
    path, rng = folder / ("cables.csv" if form == "netbox" else "topology.dot"), random.Random(seed)
    fabopt.export_solution(solution, form, path)
    pairs = {(row["a_device"], row["b_device"]) for row in exported(solution, folder)}
    link = re.compile(
        r"([^,]+),[^,]+,[^,]+,([^,]+),[^,]+,([^,]+),"
        if form == "netbox"
        else r'  "(.+?)":".+?" -- "(.+?)":"(.+?)"'
    )
    lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    links = [
        (i, m) for i, line in enumerate(lines) if (m := link.match(line)) and m.group(1, 2) in pairs
    ]
    is_kept, done = dropped([match.group(1, 2) for _, match in links], rng)
    for (index, _), kept in zip(links, is_kept, strict=True):
        lines[index] *= kept
    links = list(compress(links, is_kept))
    one = rng.choice(links)
    others = [other for other in links if other[1][2] == one[1][2] and other[1][1] != one[1][1]]
    for (index, own), (_, other) in permutations([one, *others[:1]], 2):
        lines[index] = own.string[: own.start(3)] + other[3] + own.string[own.end(3) :]
        if not own[1].startswith("manager"):  # A manager may take any port of its leaf.
            done["moved-link", frozenset(own.group(1, 2))] += 1
    path.write_text("".join(lines), encoding="utf-8")
    return done, fabopt.audit_fabric(path, plan=solution)
