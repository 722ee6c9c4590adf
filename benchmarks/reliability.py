"""Goodput in closed form against a Monte Carlo simulation, and the time that one call takes."""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from tables import header, row

from fabopt.instance.running import Reliability
from fabopt.performance.goodput import goodput_share

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from failure_simulation import compare, h100_cluster

# GPUs, and spares from none through scarce to ample.
SIZES = {
    1_000: (0, 2),
    16_384: (0, 3, 40),
    100_000: (0, 16, 40, 200),
    500_000: (30, 80, 115, 1000),
}
VARIANTS = {
    "storage": (Reliability(checkpoint_to="storage"), {}),
    "peer": (Reliability(), {"has_peer": True}),
    "dual-homed": (Reliability(), {"dual_homed": True}),
    "poor network": (Reliability(optical_link_mttf_years=5, switch_mttf_years=40), {}),
    "8 h switch swap": (Reliability(switch_repair_h=8), {}),
    "24 h switch swap": (Reliability(switch_repair_h=24), {}),
}
GROUPS = {
    "default": "Defaults",
    **dict.fromkeys(("storage", "peer", "dual-homed"), "Storage, peer or dual-homed"),
    "poor network": "Links of 5 years and switches of 40",
    **dict.fromkeys(("8 h switch swap", "24 h switch swap"), "Switch swaps of 8 h or 24 h"),
}
VARIANT_SIZES = {16_384: (3,), 100_000: (40,), 500_000: (30, 115)}


def print_agreement() -> None:
    header("Case", "GPUs", "Spares", "Closed form", "Simulated", "Difference")
    cases = [("default", Reliability(), {}, SIZES)]
    cases += [(name, *variant, VARIANT_SIZES) for name, variant in VARIANTS.items()]
    largest = defaultdict[tuple[str, bool], float](float)
    for name, settings, options, sizes in cases:
        for gpus, pools in sizes.items():
            for spares in pools:
                cluster = h100_cluster(gpus, **options)
                stops = max(100_000, 2 * gpus)
                closed, simulated = compare(settings, *cluster, spares, stops)
                goodputs = f"{closed:.4f}", f"{simulated:.4f}", f"{closed / simulated - 1:+.2%}"
                row(name, f"{gpus:,}", spares, *goodputs)
                key = GROUPS[name], gpus > 100_000
                largest[key] = max(largest[key], abs(closed / simulated - 1))
    print()
    header("Cases", "Largest difference up to 100,000 GPUs", "At 500,000 GPUs")
    for group in dict.fromkeys(GROUPS.values()):
        row(group, f"{largest[group, False]:.2%}", f"{largest[group, True]:.2%}")


def print_speed() -> None:
    """Every call has a new exposure, as in a search."""
    settings = Reliability()
    for gpus, spares in ((16_384, 8), (100_000, 40), (1_000_000, 220), (1_000_000, 4000)):
        for both in (False, True):
            exposure, training = h100_cluster(gpus, dual_homed=both, has_peer=both)
            exposures = [replace(exposure, nics=gpus + extra) for extra in range(20_000)]
            start_s = time.process_time()
            for each in exposures:
                goodput_share(settings, each, training, spares)
            call_us = (time.process_time() - start_s) / len(exposures) * 1e6
            print(f"{gpus:,} GPUs, {spares} spares, dual-homed and peer {both}: {call_us:.0f} us")


if __name__ == "__main__":
    print_speed()
    print_agreement()
