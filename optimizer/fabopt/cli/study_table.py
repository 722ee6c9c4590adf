"""The table of a study, a frontier or a batch on a terminal."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from pydantic import JsonValue

from fabopt import wording
from fabopt.cli import terminal
from fabopt.solution import phrases
from fabopt.studies.result import Case, Study
from fabopt.studies.run import OnProgress, RunProgress
from fabopt.wording import money, over_ideal, printable, ratio

MAX_SHOWN_ROWS = 100
_MAX_VALUE_LENGTH = 40


@contextmanager
def cases_done_line(title: str) -> Iterator[OnProgress]:
    """Shows the cases done while a run lasts, and afterwards how many an earlier run had."""
    latest = [RunProgress(0, 0, 0)]
    with terminal.progress_line(title) as tell:

        def on_progress(progress: RunProgress) -> None:
            latest[0] = progress
            done = f"{progress.done:,} of {progress.total:,} done"
            tell(f"{done}, {terminal.COMPILING}" if progress.is_compiling else done)

        yield on_progress
    if resumed := latest[0].resumed:
        click.echo(f"Resumed: {resumed:,} of {latest[0].total:,} were done already.", err=True)


def show_table(study: Study) -> None:
    """The columns that have something to say. The file has them all."""
    rows = study.rows if study.kind == "batch" else study.rows[:MAX_SHOWN_ROWS]
    filled = {
        title: cells for title, cell in _columns(study).items() if any(cells := [*map(cell, rows)])
    }
    text = [
        i for i, title in enumerate(filled) if title in ("instance", "status", "design", "saved")
    ]
    terminal.show(terminal.table(list(filled), zip(*filled.values(), strict=True), text))
    if len(rows) < len(study.rows):
        click.echo(f"and {wording.counted(len(study.rows) - len(rows), 'more row')}")


def show_errors(study: Study) -> None:
    for number, row in enumerate(study.rows, start=1):
        if row.status == "error":
            place = row.values["instance"] if study.kind == "batch" else f"row {number}"
            for line in (row.note or "").splitlines():
                text = line if line.startswith(f"{place}:") else f"{place}: {line}"
                click.echo(f"Error: {printable(text)}", err=True)


def show_ending(study: Study) -> None:
    if study.stopped_by and study.kind == "frontier":
        cause = "Interrupted" if study.stopped_by == "interrupt" else "Stopped at the time limit"
        click.echo(f"{cause}: there may be more points.", err=True)
    elif study.stopped_by:
        resumes = study.saved_to or study.kind == "batch"
        click.echo(
            "Interrupted. The same command resumes." if resumes else "Interrupted.", err=True
        )
    if study.saved_to:
        click.echo(printable(f"Saved {study.saved_to}"))


def _columns(study: Study) -> dict[str, Callable[[Case], str]]:
    def varied(path: str) -> Callable[[Case], str]:
        return lambda row: _value(row.values[path], study.kind) if path in row.values else ""

    columns = {path: varied(path) for path in study.varied}
    columns |= {
        "status": lambda row: "not run" if row.note == "not run" else row.status,
        "network": lambda row: "" if row.network_usd is None else money(row.network_usd),
    }
    if len({(row.node, row.gpus, row.spare_nodes) for row in study.rows if row.node}) > 1:
        columns["total"] = lambda row: money(row.total_usd) if row.total_usd else ""
    columns |= {
        "step": lambda row: wording.seconds(row.step_time_s) if row.step_time_s else "",
        "model error": lambda row: row.error_phrase,
        "over ideal": lambda row: over_ideal(row.slowdown) if row.slowdown else "",
        "reached": lambda row: phrases.headline_phrase(row.objective_name, row.objective),
        "gap": lambda row: phrases.gap(row.gap) if row.status == "feasible" and row.gap else "",
    }
    if study.kind == "batch":
        return columns | {"saved": lambda row: row.solution or ""}
    return columns | {"design": _design, "": lambda row: "knee" if row.knee else ""}


def _design(row: Case) -> str:
    if not row.tier_count or row.leaf_oversubscription is None:
        return "no fabric" if row.node else ""
    tiers = wording.counted(row.tier_count, "tier")
    rails, ratios = wording.counted(row.rails or 1, "rail"), " x ".join(map(ratio, row.ratios))
    return f"{row.switches:,} {row.switch}, {tiers}, {rails}, {ratios}"


def _value(value: JsonValue, kind: str) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,}"
    text = value if isinstance(value, str) else json.dumps(value)
    is_long = len(text) > _MAX_VALUE_LENGTH and kind != "batch"
    return f"{text[: _MAX_VALUE_LENGTH - 3]}..." if is_long else text
