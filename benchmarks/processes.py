"""Runs a `fabopt` command as a process of its own, and measures it."""

import compileall
import functools
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    """What a process took, its own children included."""

    wall_s: float
    cpu_s: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.peak_mib:.0f} MiB"


@functools.cache
def _write_bytecode() -> None:
    """As pip does. In a checkout, PYTHONDONTWRITEBYTECODE would have every process compile it."""
    for package in ("optimizer", "formulations"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)


def run_fabopt(*arguments: object, **environment: str) -> Usage:
    """Ends the benchmark if the command fails."""
    _write_bytecode()
    # A child's peak memory starts at its parent's, so a small process in between measures it.
    command = [sys.executable, __file__, *map(str, arguments)]
    figures = subprocess.check_output(command, env=os.environ | environment)
    return Usage(*map(float, figures.split()))


def _measure(arguments: list[str]) -> Usage:
    command = [sys.executable, "-m", "fabopt", *arguments]
    started_s = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert process.stderr
    messages = process.stderr.read().decode()
    _, status, used = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - started_s
    if status:
        sys.exit(f"{messages}failed: {' '.join(command)}")
    return Usage(wall_s, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


if __name__ == "__main__":
    print(*_measure(sys.argv[1:]))
