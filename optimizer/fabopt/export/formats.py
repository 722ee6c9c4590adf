"""The export formats, and the one call that writes any of them."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from fabopt.catalog.lookup import known_name
from fabopt.errors import InputError
from fabopt.files import StrPath, spare_contents

if TYPE_CHECKING:
    from fabopt.solution.placed import Placed
    from fabopt.solution.solution import Solution


class Format(NamedTuple):
    """Its writer takes a solution and a path, and is imported only when it is used."""

    module: str
    writer: str
    summary: str
    launches: bool = False
    """If so, the writer also takes a job's name, and a placement serves as well as a solution."""


FORMATS = {
    "links": Format("csv_tables", "write_links", "CSV, a row for each link"),
    "devices": Format("csv_tables", "write_devices", "CSV, a row for each host and switch"),
    "bom": Format("csv_tables", "write_bom", "CSV, the bill of materials"),
    "purchases": Format(
        "growth_tables", "write_purchases", "CSV, the bill of each phase or expansion"
    ),
    "moves": Format("growth_tables", "write_moves", "CSV, the cables that an expansion unplugs"),
    "xlsx": Format("workbook", "write_workbook", "Workbook: bill, racks, power and cable map"),
    "netbox": Format("netbox", "write_netbox", "NetBox's import tables, as a zip; or cables.csv"),
    "ptm": Format("ptm", "write_ptm", "The cabling as topology.dot, for PTM"),
    "slurm": Format("slurm_files", "write_tree", "Slurm's topology.conf, as a tree"),
    "slurm-block": Format("slurm_files", "write_blocks", "Slurm's topology.conf, as blocks"),
    "slurm-yaml": Format("slurm_files", "write_yaml", "Slurm's topology.yaml, with both"),
    "kubernetes": Format("kubernetes", "write_manifest", "Node labels, and Kueue's Topology"),
    "ibnetdiscover": Format("infiniband", "write_ibnetdiscover", "InfiniBand topology, for ibsim"),
    "opensm-roots": Format("infiniband", "write_roots", "Its root switches, for OpenSM"),
    "infragraph": Format("infragraph", "write_infragraph", "InfraGraph, as JSON"),
    "simai": Format("simai", "write_simai", "Topology for the SimAI simulator"),
    "graphml": Format("graphml", "write_graphml", "Every device and link, as a graph"),
    "hostfile": Format("hostfile", "write_hostfile", "The host of each rank, for a launcher", True),
    "megatron": Format("megatron", "write_flags", "Megatron-LM's flags for the layout", True),
    "launch": Format("batch_script", "write_script", "Slurm batch script that starts a job", True),
}


def format_name(text: str) -> str:
    """The name in `FORMATS` that a user means."""
    try:
        return known_name(text, FORMATS, "format")
    except ValueError as error:
        raise InputError(str(error)) from None


def export_solution(
    solution: "Solution | Placed",
    format: str,
    path: StrPath,
    *,
    host_names: str | None = None,
    job: str | None = None,
) -> tuple[str, ...]:
    """Write a solution in one of `FORMATS`, whole or not at all.

    `host_names`, such as `gpu{n:03}` or `gpu[000-127]`, replaces the instance's pattern. A design
    that the format cannot hold raises `InputError`. `job` picks one of several jobs for
    `hostfile`, `megatron` and `launch`, which also take a placement.

    Returns a note for each figure of an earlier fabopt that today's rules count differently.
    """
    from fabopt.solution.placed import Placed
    from fabopt.verification.verify import earlier_notes

    chosen = FORMATS[format_name(format)]
    if isinstance(solution, Placed) and (host_names or not chosen.launches):
        raise InputError(
            "a placement exports as launch, hostfile or megatron, under its own host names"
        )
    if job is not None and not chosen.launches:
        raise InputError("job: only the formats launch, hostfile and megatron are for one job")
    if host_names is not None:
        instance = solution.instance.model_copy(update={"host_names": host_names})
        solution = solution.model_copy(update={"instance": instance})
    module = import_module(f"fabopt.export.{chosen.module}")
    write: Callable[..., None] = getattr(module, chosen.writer)
    if not isinstance(solution, Placed):
        spare_contents(path, {quote.digest for quote in solution.instance.catalog.quotes})
    notes = earlier_notes(solution)
    write(solution, path, *[job] * chosen.launches)
    return notes
