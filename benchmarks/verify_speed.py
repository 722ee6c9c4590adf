"""CPU time and peak memory of `verify`, inside `solve` and on a saved solution.

Usage: python benchmarks/verify_speed.py
"""

import resource
import time

from tables import header, row

import fabopt
from fabopt.fabric.costing.bill import Bill
from fabopt.fabric.wiring import graph_of
from fabopt.solution.measures import measure
from fabopt.solution.opening import design_of
from fabopt.verification.placements import rescore
from fabopt.verification.verify import Known, verify_with


def main() -> None:
    header("GPUs", "Links", "Inside `solve`", "Alone", "Peak memory")
    for gpus in (1_024, 98_304, 524_288):
        job = {"model": "llama3-70b", "seq_len": 8192, "global_batch": gpus // 2}
        fabric = {"rails": 8, "leaf_position": "middle-of-row", "leaf_oversubscription": 1}
        data = {"compute": {"node": "hgx-h100", "gpus": gpus}, "fabric": fabric, "jobs": [job]}
        solution = fabopt.solve(fabopt.parse_instance(data), time_limit_s=20, explain="none")
        design = design_of(solution)
        bill = Bill(graph_of(design))
        links, ideals_s = len(bill.graph.links.a), [solution.jobs[0].ideal_step_time_s]
        # `solve` has counted the bill before it verifies.
        measure(design, bill, rescore(solution, design, ideals_s))
        times_s = []
        for known in (Known(design, bill, ideals_s), None):
            start_s = time.process_time()
            if problems := verify_with(solution, known).problems:
                raise SystemExit(problems[0])
            times_s.append(f"{time.process_time() - start_s:.3f} s")
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        row(f"{gpus:,}", f"{links:,}", *times_s, f"{peak_mb} MB")


if __name__ == "__main__":
    main()
