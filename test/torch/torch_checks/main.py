"""Runs the chosen checks in the chosen configurations, and prints a line for each of those."""

import argparse
import fnmatch
import itertools
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch._dynamo  # The optimizers import it at first use, which takes seconds in every rank.

from . import kills
from .catalogue import CHECKS, START, Check
from .rank import Configuration, random_table
from .team import Outcome, Team

_SKIPPED = 77
_FAILURES_SHOWN = 5
_CHARACTERS_SHOWN = 500
_START_PATIENCE = 3  # Starting CUDA and loading kernels from a cold disk is slow.


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Run it under partccl-run --share, and with --mps for the checks under MPS.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        epilog="Checks: " + " ".join(check.name for check in CHECKS),
    )
    add = parser.add_argument
    add("-n", dest="processes", type=int, nargs="+", choices=(2, 4, 8), default=[2, 4, 8], help=" ")
    kinds = ["plain", "expandable"]
    add("--segments", nargs="+", choices=kinds, default=kinds, help="the allocator's")
    add("--mps", action="store_true", help="the ranks must be under MPS, instead of not")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="the checks to run")
    add("--kills", type=int, default=0, help="instead of the checks, jobs that lose a rank")
    add("--seed", type=int, default=0, help="that of the first of those jobs")
    add("--patience", type=float, default=10, help="seconds after which a check counts as hung")
    add("--limit", type=float, default=600, help="seconds after which no more ranks are started")
    add("--logs", type=Path, help="a directory in which to keep the ranks' output")
    add("--times", action="store_true", help="print the slowest checks, and what was measured")
    add("--rehearse", action="store_true", help="try the checks themselves, with Gloo on the CPU")
    arguments = parser.parse_args()
    names = [check.name for check in CHECKS]
    for pattern in arguments.only:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no check matches '{pattern}'")
    if "VLLM_NCCL_SO_PATH" not in os.environ:
        parser.error("run it under partccl-run --share")
    return arguments


class Session:
    def __init__(self, arguments: argparse.Namespace, logs: Path) -> None:
        self._arguments, self._logs = arguments, logs
        self._deadline = time.monotonic() + arguments.limit
        self._table = random_table()
        self._checks = [
            check
            for check in CHECKS
            if any(fnmatch.fnmatch(check.name, pattern) for pattern in arguments.only)
            and not (check.needs_nccl and arguments.rehearse)
        ]
        # Each costs a wait and a new start, and would most likely do so again.
        self._breakers: set[Check] = set()
        self._reported: set[str] = set()

    def run(self, configuration: Configuration) -> bool:
        start = time.monotonic()
        results: list[tuple[str, Outcome, float]] = []
        waiting = [check for check in self._checks if check not in self._breakers]
        while waiting and START not in self._breakers and time.monotonic() < self._deadline:
            self._run_team(configuration, waiting, results)

        failed = [name for name, outcome, _ in results if outcome.failures]
        ran = {name for name, _, _ in results}
        not_run = [check.name for check in self._checks if check.name not in ran]
        verdict = f"FAILED {' '.join(failed)}" if failed else "INCOMPLETE" if not_run else "passed"
        passed = len(ran - {START.name, "exit", *failed})
        print(f"{configuration}: {verdict} ({passed} checks passed in {_since(start):.1f} s)")
        if not_run:
            print(f"  not run: {' '.join(not_run) if ran else 'all'}")
        if self._arguments.times:
            _print_times(results)
        sys.stdout.flush()
        return verdict == "passed"

    def _run_team(
        self,
        configuration: Configuration,
        waiting: list[Check],
        results: list[tuple[str, Outcome, float]],
    ) -> None:
        """Takes checks from `waiting` until none is left or one breaks the team."""
        prefix = str(configuration).replace(", ", "-").replace(" ", "_") + "-"
        team = Team(configuration, self._table, Path(tempfile.mkdtemp("", prefix, self._logs)))
        patience = self._arguments.patience
        try:
            check: Check | None = START
            while check:
                start, factor = time.monotonic(), _START_PATIENCE if check.loads_much else 1
                outcome = team.run(check, patience * factor)
                results.append((check.name, self._report(check.name, outcome), _since(start)))
                if outcome.is_broken:
                    self._breakers.add(check)
                    return
                check = waiting.pop(0) if waiting else None
            start = time.monotonic()
            results.append(("exit", self._report("exit", team.finish(patience)), _since(start)))
        finally:
            team.end()

    def _report(self, name: str, outcome: Outcome) -> Outcome:
        shown = 1 if name in self._reported else _FAILURES_SHOWN
        for failure, ranks in list(outcome.failures.items())[:shown]:
            self._reported.add(name)
            text = " ".join(failure.split())[:_CHARACTERS_SHOWN]
            print(f"  {name}, rank {','.join(map(str, ranks))}: {text}", flush=True)
        if len(outcome.failures) > shown:
            print(f"  {name}: and {len(outcome.failures) - shown} more")
        return outcome


def _since(start: float) -> float:
    return time.monotonic() - start


def _print_times(results: list[tuple[str, Outcome, float]]) -> None:
    slowest = sorted(results, key=lambda result: -result[2])[:6]
    print("  slowest:", ", ".join(f"{name} {seconds:.1f}" for name, _, seconds in slowest))
    remarks = [f"{name} {text}" for name, outcome, _ in results for text in outcome.remarks]
    print("  measured:", ", ".join(remarks))


def main() -> int:
    arguments = _parse_arguments()
    if not arguments.rehearse and not torch.cuda.is_available():
        print("skipped: PyTorch sees no GPU")
        return _SKIPPED
    os.environ.setdefault("NCCL_DEBUG", "WARN")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logs = arguments.logs or Path(tempfile.mkdtemp())
    logs.mkdir(parents=True, exist_ok=True)
    print(f"PyTorch {torch.__version__}")
    try:
        if arguments.kills:
            seeds = range(arguments.seed, arguments.seed + arguments.kills)
            configuration = Configuration(0, arguments.mps, False, arguments.rehearse)
            return 0 if kills.run(configuration, seeds, arguments.patience, logs) else 1
        session = Session(arguments, logs)
        verdicts = [
            session.run(Configuration(count, arguments.mps, kind != "plain", arguments.rehearse))
            for count, kind in itertools.product(arguments.processes, arguments.segments)
        ]
    finally:
        if not arguments.logs:
            shutil.rmtree(logs)
    return 0 if all(verdicts) else 1
