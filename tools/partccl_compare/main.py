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
from .matrix import OPERATIONS_NOT_IN_MPI, TYPES_NOT_IN_MPI, Job, Placement, peer_environment
from .results import Comparison, Run, is_sound
from .runner import Contender, Runner
from .saved import as_json


def _run(runner: Runner, job: Job, contender: Contender, brief: bool) -> Run:
    run = runner.run(job, contender)
    print(report.progress(job, run, brief), file=sys.stderr, flush=True)
    return run


def _run_peers(runner: Runner, job: Job, arguments: argparse.Namespace) -> Iterator[Run]:
    if job.placement is not Placement.CPU:
        for setting in arguments.peer_settings:
            contender = Contender(setting, arguments.peer, peer_environment(setting, job.ranks))
            yield _run(runner, job, contender, arguments.brief)
        return
    job = dataclasses.replace(
        job,
        operations=tuple(name for name in job.operations if name not in OPERATIONS_NOT_IN_MPI),
        types=tuple(name for name in job.types if name not in TYPES_NOT_IN_MPI),
    )
    if job.operations and job.types:
        yield _run(runner, job, Contender("MPI", None), arguments.brief)


def _compare(runner: Runner, job: Job, arguments: argparse.Namespace) -> Comparison:
    contender = Contender(
        "PartCCL",
        arguments.library,
        dict(arguments.setting),
        measures_floor=job.placement is not Placement.TURNS,
    )
    ours = _run(runner, job, contender, arguments.brief)
    skips_peers = arguments.no_peer or arguments.peer_results or not ours.microseconds
    return Comparison(job, ours, [] if skips_peers else list(_run_peers(runner, job, arguments)))


def _compare_all(arguments: argparse.Namespace, comparisons: list[Comparison]) -> None:
    with tempfile.TemporaryDirectory(prefix="compare-", ignore_cleanup_errors=True) as scratch:
        runner = Runner(
            arguments.program,
            arguments.build.resolve() / "bin" / "partccl-run",
            Path(scratch),
            arguments.timeout,
            arguments.one_thread,
            arguments.quick,
        )
        for placement in Placement:
            jobs = arguments.matrix.jobs(placement)
            comparisons.extend(_compare(runner, job, arguments) for job in jobs)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    comparisons: list[Comparison] = []
    was_interrupted = False
    try:
        if arguments.show:
            comparisons.extend(arguments.show.comparisons)
        else:
            _compare_all(arguments, comparisons)
    except KeyboardInterrupt:
        was_interrupted = True
        print("compare: interrupted; the tables hold what was finished", file=sys.stderr)
    if arguments.peer_results:
        comparisons = [arguments.peer_results.beside(c.job, c.ours) for c in comparisons]
    print(report.markdown(comparisons, arguments.brief))
    if arguments.json:
        arguments.json.write_text(as_json(comparisons))
    return 0 if all(map(is_sound, comparisons)) and not was_interrupted else 1
