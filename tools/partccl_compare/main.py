"""Runs every job with PartCCL and with each setting of the peer."""

import argparse
import dataclasses
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import report
from .arguments import parse_arguments
from .matrix import TYPES_NOT_IN_MPI, Job, Placement, peer_environment, plan_jobs
from .mps import MpsDaemon
from .results import Comparison, Run, is_sound
from .runner import Contender, Runner


def _run(runner: Runner, job: Job, contender: Contender) -> Run:
    run = runner.run(job, contender)
    print(report.progress(job, run), file=sys.stderr, flush=True)
    return run


def _run_peers(runner: Runner, job: Job, arguments: argparse.Namespace) -> Iterator[Run]:
    if job.placement is not Placement.CPU:
        for setting in arguments.peer_settings:
            environment = peer_environment(setting, job.ranks)
            yield _run(runner, job, Contender(setting, arguments.peer, environment))
    elif types := tuple(name for name in job.types if name not in TYPES_NOT_IN_MPI):
        yield _run(runner, dataclasses.replace(job, types=types), Contender("MPI", None))


def _compare(runner: Runner, job: Job, arguments: argparse.Namespace) -> Comparison:
    contender = Contender(
        "PartCCL",
        arguments.library,
        dict(arguments.setting),
        measures_copy_rate=job.placement is not Placement.TURNS,
    )
    ours = _run(runner, job, contender)
    skips_peers = arguments.no_peer or not ours.microseconds
    return Comparison(job, ours, [] if skips_peers else list(_run_peers(runner, job, arguments)))


def _compare_all(arguments: argparse.Namespace, comparisons: list[Comparison]) -> None:
    with tempfile.TemporaryDirectory(prefix="compare-", ignore_cleanup_errors=True) as scratch:
        mps = MpsDaemon(Path(scratch))
        runner = Runner(
            arguments.program, Path(scratch), mps, arguments.timeout, arguments.one_thread
        )
        for placement in Placement:
            jobs = plan_jobs(
                placement, arguments.rows, arguments.ranks, arguments.types, arguments.max_bytes
            )
            try:
                comparisons.extend(_compare(runner, job, arguments) for job in jobs)
            finally:
                mps.stop()


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    comparisons: list[Comparison] = []
    was_interrupted = False
    try:
        _compare_all(arguments, comparisons)
    except KeyboardInterrupt:
        was_interrupted = True
        print("compare: interrupted; the tables hold what was finished", file=sys.stderr)
    print(report.markdown(comparisons))
    if arguments.json:
        arguments.json.write_text(report.as_json(comparisons))
    return 0 if all(map(is_sound, comparisons)) and not was_interrupted else 1
