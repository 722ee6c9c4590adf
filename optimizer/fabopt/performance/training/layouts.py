"""Every layout that a job may take, in two stages: grids of GPUs, then their completions.

Ranks are in Megatron Core's default order, `tp-cp-ep-dp-pp`, fastest first. A pipeline stage is
`S = tp * cp * dp` consecutive ranks, and within it each kind of group is:

    group       size                    stride
    TP          tp                      1
    CP          cp                      tp
    DP          cp * dp                 tp                (gradients are reduced over cp too)
    EP          ep                      expert_tp
    EXPERT_DP   S / (ep * expert_tp)    ep * expert_tp
    PP          pp                      S

Experts are laid over a stage's ranks apart from `tp` and `cp`, as Megatron Core does with
`--expert-tensor-parallel-size`. Here that size, `expert_tp`, is 1 when `ep` is above 1, and
otherwise `tp`, which makes EXPERT_DP the same as DP. A dense model sends nothing in either.
"""

import math
from collections.abc import Iterator
from typing import TypeVar, cast, get_args

import numpy as np

from fabopt.errors import InputError
from fabopt.instance.choice import Range, listed
from fabopt.instance.job import Layout, Recompute
from fabopt.jit import kernel
from fabopt.performance.kernel_records import Grid, LayoutRow, Work
from fabopt.performance.training.layout_rules import Rule, rules_of
from fabopt.performance.training.memory import memory_bytes
from fabopt.performance.workload import Workload
from fabopt.structs import Flags, Floats, Ints, Table, dtype_of, joined, new_table, values_of

RECOMPUTES: tuple[Recompute, ...] = get_args(Recompute)
GRID_DECISIONS = ("tp", "cp", "dp", "ep", "pp")
SCHEDULE_DECISIONS = ("micro_batch", "virtual_stages")
MEMORY_DECISIONS = ("sequence_parallel", "zero_stage", "recompute")
# Few enough that their completions stay in the processor's cache.
GRIDS_PER_BATCH = 512
# With no more, a rule is quicker to ask of every row than the rows are to sort.
FEW_VALUES = 16


Columns = dict[str, Ints]
Rows = TypeVar("Rows", Grid, LayoutRow)


def layout_record(layout: Layout) -> LayoutRow:
    """A layout as kernels take it."""
    return layout_table(layout)[0]


def layout_table(layout: Layout) -> Table[LayoutRow]:
    fields = layout.model_dump() | {
        "recompute": RECOMPUTES.index(layout.recompute),
        "expert_tp": layout.tp if layout.ep == 1 else 1,
    }
    values = tuple(fields[name] for name in LayoutRow.__annotations__)
    return cast(Table[LayoutRow], np.array([values], dtype_of(LayoutRow)))


def layout_of(record: LayoutRow) -> Layout:
    fields = values_of(record)
    del fields["expert_tp"]
    return Layout.model_validate(fields | {"recompute": RECOMPUTES[fields["recompute"]]})


def gpus_of(records: Table[Grid] | Table[LayoutRow]) -> Ints:
    """The GPUs that each grid or layout takes."""
    gpus: Ints = records["tp"].astype(np.int64) * records["cp"] * records["pp"] * records["dp"]
    return gpus


def grids(workload: Workload, max_gpus: int) -> Table[Grid]:
    """Every permitted grid on at most `max_gpus`. Some may have no completion that fits.

    Raises InputError if the values that the job pins break a rule.
    """
    _check_pinned(workload)
    return _records(_grid_columns(workload, max_gpus), Grid)


def layouts_of(workload: Workload, grids: Table[Grid]) -> Table[LayoutRow]:
    """Every permitted completion that fits in memory, grid by grid in the order given."""
    usable_bytes = workload.work.usable_bytes
    batches = _completion_batches(workload, grids)
    fitting = (
        each.take(np.flatnonzero(memories_bytes(workload.work, each) <= usable_bytes))
        for each in batches
    )
    return joined(new_table(LayoutRow, 0), *fitting)


def check_layout(workload: Workload, layout: Layout) -> str | None:
    """The first rule that a layout breaks, memory included, or None."""
    fault = _broken_rule(workload, layout.model_dump())
    if fault:
        return fault
    needed = memory_bytes(workload.work, layout_record(layout))
    return _too_large(workload, needed) if needed > workload.work.usable_bytes else None


def why_no_layout(workload: Workload, max_gpus: int) -> str:
    """Why no permitted layout on at most `max_gpus` exists, and what would help."""
    job = f"job {workload.job.name}"
    found = _records(_grid_columns(workload, max_gpus), Grid)
    if not len(found):
        larger = _records(_grid_columns(workload, 2**30), Grid)
        if len(larger):
            return (
                f"{job}: its layout needs {gpus_of(larger).min():,} GPUs, and it has {max_gpus:,}"
            )
    batches = _completion_batches(workload, found)
    leanest = [memories_bytes(workload.work, each).min() for each in batches if len(each)]
    if not leanest:
        return f"{job}: no choice in its layout obeys this rule: {_first_obstacle(workload)}"
    return (
        f"{job}: on {max_gpus:,} GPUs even its leanest permitted layout "
        f"{_too_large(workload, min(leanest))}; give it more GPUs, or pin less of its layout"
        + (', or set gradient_precision to "bf16"' if workload.work.gradient_bytes > 2 else "")
    )


def _too_large(workload: Workload, needed_bytes: float) -> str:
    return (
        f"needs {needed_bytes / 2**30:,.1f} GiB of memory a GPU, and {workload.gpu.name} has "
        f"{workload.work.usable_bytes / 2**30:.1f} GiB after a margin of "
        f"{workload.time_model.memory_margin:.0%}"
    )


def _check_pinned(workload: Workload) -> None:
    choices = {name: listed(choice) for name, choice in workload.job.layout}
    pinned = {name: values[0] for name, values in choices.items() if len(values) == 1}
    if fault := _broken_rule(workload, pinned):
        raise InputError(f"job {workload.job.name}: layout: {fault}")


def _broken_rule(workload: Workload, values: dict[str, int]) -> str | None:
    for name in (*GRID_DECISIONS, *SCHEDULE_DECISIONS):
        if values.get(name, 1) < 1:
            return f"{name} must be at least 1"
    for rule in rules_of(workload):
        if values.keys() >= set(rule.fields) and not rule.holds(*map(values.get, rule.fields)):
            given = ", ".join(f"{name} is {str(values[name]).lower()}" for name in rule.fields)
            return f"{rule.text} ({given})"
    return None


def _first_obstacle(workload: Workload) -> str:
    """The first rule that, with those before it, leaves no layout."""
    rules = rules_of(workload)
    for count, rule in enumerate(rules, start=1):
        names = {name for earlier in rules[:count] for name in earlier.fields}
        columns: Columns = {}
        for name in (*GRID_DECISIONS, *SCHEDULE_DECISIONS, *MEMORY_DECISIONS):
            if name in names:
                columns = _extend(columns, name, _values(workload, name), rules[:count])
        if not len(next(iter(columns.values()))):
            return rule.text
    return "it must fit on the GPUs that the job has"


def _divisors(number: int) -> Ints:
    low = np.arange(1, math.isqrt(number) + 1)
    low = low[number % low == 0]
    return np.union1d(low, number // low)


def _values(workload: Workload, name: str) -> Ints:
    """The values of a decision that the job allows. Of a range, those that could obey the rules."""
    model, job = workload.model, workload.job
    choice = getattr(job.layout, name)
    if name == "recompute":
        return np.unique([RECOMPUTES.index(kind) for kind in listed(choice) or RECOMPUTES])
    if choice is not None and not isinstance(choice, Range):
        least = 0 if name in MEMORY_DECISIONS else 1
        return np.unique(np.array([v for v in listed(choice) if least <= v < 2**31], np.int64))
    multiples = {
        "tp": model.heads,
        "cp": job.seq_len,
        "ep": max(model.experts, 1),
        "dp": job.global_batch,
        "micro_batch": job.global_batch,
    }
    if name in multiples:
        values = _divisors(multiples[name])
    elif name in MEMORY_DECISIONS:
        values = np.arange(4 if name == "zero_stage" else 2)
    else:
        values = np.arange(1, model.layers + 1)
    if choice is not None:
        values = values[values >= (choice.min or 0)]
        values = values if choice.max is None else values[values <= choice.max]
    return values


def _extend(columns: Columns, name: str, values: Ints, rules: list[Rule]) -> Columns:
    """Each row with each value of one more decision, where the rules that now apply hold."""
    rows = len(next(iter(columns.values()))) if columns else 1
    crossed = {key: column[:, None] for key, column in columns.items()} | {name: values[None, :]}
    due = [rule for rule in rules if name in rule.fields and crossed.keys() >= set(rule.fields)]
    allowed = np.ones((rows, len(values)), bool)
    for rule in (rule for rule in due if len(rule.fields) <= 2):
        allowed &= _holds(rule, crossed, name)
    row, value = np.divmod(np.flatnonzero(allowed), len(values))
    # The longer rules are slower, and most pairs have gone by now.
    for rule in (rule for rule in due if len(rule.fields) > 2):
        own = (values[value] if field == name else columns[field][row] for field in rule.fields)
        kept = np.flatnonzero(rule.holds(*own))
        row, value = row[kept], value[kept]
    return {key: column[row] for key, column in columns.items()} | {name: values[value]}


def _holds(rule: Rule, crossed: Columns, name: str) -> Flags:
    """By row and by value of `name`. A rule on one more decision is asked once for each pair."""
    others = [field for field in rule.fields if field != name]
    row: slice | Ints = slice(None)
    if len(others) == 1 and crossed[name].size > FEW_VALUES:
        values, row = np.unique(crossed[others[0]].ravel(), return_inverse=True)
        crossed = crossed | {others[0]: values[:, None]}
    holds: Flags = rule.holds(*(crossed[field] for field in rule.fields))[row]
    return holds


def _grid_columns(workload: Workload, max_gpus: int) -> Columns:
    rules = rules_of(workload)
    rules.append(Rule(("tp", "cp", "dp"), lambda tp, cp, dp: tp * cp * dp <= max_gpus, ""))
    rules.append(
        Rule(("tp", "cp", "dp", "pp"), lambda tp, cp, dp, pp: tp * cp * dp * pp <= max_gpus, "")
    )
    columns: Columns = {}
    for name in GRID_DECISIONS:
        columns = _extend(columns, name, _values(workload, name), rules)
    return columns | {"expert_tp": np.where(columns["ep"] == 1, columns["tp"], 1)}


def _completion_batches(workload: Workload, grids: Table[Grid]) -> Iterator[Table[LayoutRow]]:
    for start in range(0, len(grids), GRIDS_PER_BATCH):
        yield _completions(workload, grids[start : start + GRIDS_PER_BATCH])


def _completions(workload: Workload, grids: Table[Grid]) -> Table[LayoutRow]:
    rules = rules_of(workload)
    columns = {name: grids[name].astype(np.int64) for name in Grid.__annotations__}
    for name in (*SCHEDULE_DECISIONS, "sequence_parallel", "zero_stage"):
        columns = _extend(columns, name, _values(workload, name), rules)
    recomputes = _values(workload, "recompute")
    layouts = _records(columns, LayoutRow).repeat(len(recomputes))
    layouts["recompute"] = np.tile(recomputes, len(columns["tp"]))
    return layouts


def _records(columns: Columns, struct: type[Rows]) -> Table[Rows]:
    records = new_table(struct, len(columns["tp"]))
    for name, column in columns.items():
        records[name] = column
    return records


@kernel
def memories_bytes(work: Work, layouts: Table[LayoutRow]) -> Floats:
    needed = np.empty(len(layouts))
    for index in range(len(layouts)):
        needed[index] = memory_bytes(work, layouts[index])
    return needed
