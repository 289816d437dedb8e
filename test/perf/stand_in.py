#!/usr/bin/env python3
"""Stands in for the programs that tools/compare starts on a GPU machine.

Times are SLOWNESS microseconds a KiB. With its defaults the peer hangs, and PartCCL hangs in
the operation that STAND_IN_HANG names.
"""

import argparse
import json
import os
import sys
import time
from itertools import product
from pathlib import Path

SLOWNESS = {
    "ours": {1024: 1, 4096: 1},
    "max": {1024: 2, 4096: 16},
    "fixed": {1024: 4, 4096: 8},
}
OWN_SLOWNESS = {"gather": 2.5, "scatter": 5}


def perf() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("-J", "-d", "-e", "--buffers", "--operations", "--small-groups"):
        parser.add_argument(flag)
    flags, _ = parser.parse_known_args([word for word in sys.argv if word != "--"])
    assert os.environ["NCCL_MULTI_RANK_GPU_ENABLE"] == "1"
    assert ("--mps" in sys.argv) == (flags.buffers != "plain" or bool(flags.small_groups))

    library = Path(os.environ["LD_LIBRARY_PATH"].split(":")[0], "libnccl.so.2").resolve()
    assert "--mps" not in sys.argv or sys.argv[2:4] == ["--library", str(library)]
    who = library.read_text()
    if who == "peer":
        if "NCCL_MAX_CTAS" not in os.environ:
            time.sleep(float(os.environ.get("STAND_IN_SLEEP", "0")))
            sys.exit(4)
        who = "fixed" if os.environ.get("NCCL_MIN_CTAS") == "16" else "max"
    steps = [(size, 1) for size in SLOWNESS[who] if size <= int(flags.e)]
    if flags.small_groups:
        steps.append((1024, int(flags.small_groups)))
    rows: list[dict[str, object]] = []
    document = {
        "library": str(library),
        "ranks": [{"name": "Stand-in"}],
        "floor": {
            "copy_rate": 32.768,
            "empty_launch_us": float(os.environ.get("STAND_IN_LAUNCH", "0")),
        },
        "rows": rows,
    }
    for buffers, operation in product(flags.buffers.split(","), flags.operations.split(",")):
        if who == "ours" and operation == os.environ.get("STAND_IN_HANG"):
            Path(flags.J).write_text(json.dumps(document))
            sys.exit(4)
        for size, calls in steps:
            time_us = SLOWNESS[who][size] * size / 1024
            if who == "ours":
                time_us *= OWN_SLOWNESS.get(operation, 1)
            rows.append(
                {
                    "operation": operation,
                    "buffers": buffers,
                    "type": flags.d,
                    "size": size,
                    "calls_per_group": calls,
                    "least_bytes": 16 * size,
                    "out_of_place": {"time_us": time_us, "wrong": 0},
                }
            )
    document["summary"] = {"init_ms": 7, "rank_bytes_in_use": 3 << 20}
    Path(flags.J).write_text(json.dumps(document))


if __name__ == "__main__":
    perf()
