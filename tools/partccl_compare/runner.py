"""Launches the perf test with a chosen library, under a time limit, and reads its results."""

import dataclasses
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .matrix import GROUP_CALLS, KIB, SIZE_FACTOR, Job, Placement, Point, timing_flags
from .results import Run

_LOG_LINES_SHOWN = 12
_SECONDS_TO_END = 20
# A launch's limit for each operation, over that of a step. It ends those that hang while starting.
_STEPS_IN_A_LAUNCH = 6
_STATUS_AFTER_TIMEOUT = 4
_WRONG_POINTS_SHOWN = 6

# All ranks are on this host. The caller's environment wins.
_DEFAULT_ENVIRONMENT = {
    "NCCL_DEBUG": "WARN",
    "NCCL_SOCKET_IFNAME": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HWLOC_COMPONENTS": "-gl,-opencl",
}


@dataclass(frozen=True)
class Contender:
    label: str
    library: Path | None  # None for MPI's own operation
    environment: Mapping[str, str] = field(default_factory=dict)
    measures_floor: bool = False


@dataclass
class _Outcome:
    """Of one launch."""

    failure: str | None = None
    reached: set[Point] = field(default_factory=set)  # with right results or wrong


@dataclass(frozen=True)
class Runner:
    program: Path
    wrapper: Path  # partccl-run
    scratch: Path
    step_seconds: int
    one_thread: bool
    quick: bool

    def run(self, job: Job, contender: Contender) -> Run:
        """Starts again without an operation that ends a launch, if the launch got anywhere."""
        run = Run(contender.label)
        failures = []
        start = time.monotonic()
        while job.operations:
            times_before = len(run.microseconds)
            outcome = self._launch(job, contender, run)
            unfinished = _unfinished_operations(job, outcome.reached)
            if outcome.failure:
                culprit = f"{unfinished[0]}: " if unfinished and outcome.reached else ""
                failures.append(culprit + outcome.failure)
            elif unfinished:
                failures.append(f"skipped {', '.join(unfinished)}")
            if not outcome.failure or len(run.microseconds) == times_before:
                break
            job = dataclasses.replace(job, operations=unfinished[1:])
        run.failure = "\n".join(failures) or None
        run.seconds = time.monotonic() - start
        return run

    def _launch(self, job: Job, contender: Contender, run: Run) -> _Outcome:
        directory = Path(tempfile.mkdtemp(prefix="run", dir=self.scratch))
        output, log = directory / "results.json", directory / "log"
        outcome = _Outcome()
        try:
            environment = self._environment(job, contender, directory)
            command = self._command(job, contender, output)
            outcome.failure = self._execute(job, command, environment, log)
        except OSError as error:
            outcome.failure = f"did not start: {error}"
        _read_results(output, contender, run, outcome)
        return outcome

    def _command(self, job: Job, contender: Contender, output: Path) -> list[str]:
        largest = max(job.sizes(row)[-1] for row in job.rows)
        command = [*_launcher(job), str(self.program), *timing_flags(job.placement, self.quick)]
        command += ["--operations", ",".join(job.operations), "-d", ",".join(job.types)]
        command += ["-b", str(KIB), "-e", str(largest), "-f", str(SIZE_FACTOR)]
        command += ["--buffers", ",".join(_buffer_kinds(job)), "--out-of-place-only"]
        command += ["-T", str(self.step_seconds), "-J", str(output)]
        if any(row.calls_per_group > 1 for row in job.rows):
            command += ["--small-groups", str(GROUP_CALLS)]
        if job.placement is Placement.GREEN:
            command += ["--green", "-p", "1", "-g" if self.one_thread else "-t", str(job.ranks)]
        if contender.library is None:
            command.append("--mpi")
        elif job.placement is Placement.MPS:
            command[:0] = [str(self.wrapper), "--mps", "--library", str(contender.library), "--"]
        if contender.measures_floor:
            command.append("--copy-rate")
            if job.placement is not Placement.CPU:
                command.append("--empty-launch")
        return command

    def _environment(self, job: Job, contender: Contender, directory: Path) -> dict[str, str]:
        environment = {**_DEFAULT_ENVIRONMENT, **os.environ}
        environment["PARTCCL_BACKEND"] = "cpu" if job.placement is Placement.CPU else "cuda"
        environment["NCCL_MULTI_RANK_GPU_ENABLE"] = "1"
        # With more GPUs in sight, the ranks would spread over them.
        visible = environment.get("CUDA_VISIBLE_DEVICES", "0")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[0]
        # No daemon listens there, so the machine's own is not used. The MPS rows get a new one.
        environment["CUDA_MPS_PIPE_DIRECTORY"] = str(directory)
        if contender.library:
            (directory / "libnccl.so.2").symlink_to(contender.library)
            # The library's own directory comes last, for what it needs beside it.
            search = [directory, environment.get("LD_LIBRARY_PATH"), contender.library.parent]
            environment["LD_LIBRARY_PATH"] = ":".join(str(path) for path in search if path)
        return {**environment, **contender.environment}

    def _execute(
        self, job: Job, command: list[str], environment: Mapping[str, str], log: Path
    ) -> str | None:
        """Returns what went wrong, if anything."""
        limit = self.step_seconds * _STEPS_IN_A_LAUNCH * len(job.operations)
        with log.open("w") as output:
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            return f"was stopped after {limit} s{_last_messages(log)}"
        finally:
            _end(process)
        if status == 0:
            return None
        if status == _STATUS_AFTER_TIMEOUT:
            return f"hung for {self.step_seconds} s{_last_messages(log)}"
        return f"failed with status {status}{_last_messages(log)}"


def _buffer_kinds(job: Job) -> list[str]:
    return list(dict.fromkeys(row.buffers for row in job.rows))


def _unfinished_operations(job: Job, reached: set[Point]) -> tuple[str, ...]:
    """In the order in which the program would have gone on."""
    largest = max(job.sizes(row)[-1] for row in job.rows)
    calls = max(row.calls_per_group for row in job.rows)
    size = KIB if calls > 1 else largest
    unfinished = (
        operation
        for buffers in _buffer_kinds(job)
        for operation in job.operations
        if Point(operation, buffers, job.types[-1], size, calls) not in reached
    )
    return tuple(dict.fromkeys(unfinished))


def _launcher(job: Job) -> list[str]:
    if job.placement is Placement.GREEN:
        return []
    # NCCL's helper threads need cores beside their rank's.
    binding = "core:overload-allowed,if-supported" if job.placement is Placement.CPU else "none"
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    return ["mpirun", "-q", *as_root, "--oversubscribe", "--bind-to", binding, "-n", str(job.ranks)]


def _end(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that mpirun ends its ranks and partccl-run its daemon."""
    process.terminate()
    try:
        process.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _last_messages(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    messages = dict.fromkeys(line for line in lines if line.strip() and not line.startswith("#"))
    return "".join(f"\n    {line}" for line in list(messages)[-_LOG_LINES_SHOWN:])


def _read_results(output: Path, contender: Contender, run: Run, outcome: _Outcome) -> None:
    try:
        document: dict[str, Any] = json.loads(output.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        outcome.failure = outcome.failure or f"left no results: {error}"
        return
    if contender.library and Path(document["library"]) != contender.library:
        outcome.failure = f"loaded {document['library']} instead of {contender.library}"
        return
    run.device = document["ranks"][0]["name"]
    wrong = []
    for row in document["rows"]:
        point = Point(*(row[name] for name in Point._fields))
        outcome.reached.add(point)
        measured = row["out_of_place"]
        if measured["wrong"]:
            wrong.append(f"{point.operation} of {point.type} at {point.size} B")
        elif measured["time_us"] > 0:
            run.microseconds[point] = measured["time_us"]
            run.least_bytes[point] = row["least_bytes"]
    if wrong:
        more = len(wrong) - _WRONG_POINTS_SHOWN
        shown = ", ".join(wrong[:_WRONG_POINTS_SHOWN]) + (f", and {more} more" if more > 0 else "")
        cut_short = "" if "summary" in document else f"{outcome.failure}\n"
        outcome.failure = f"{cut_short}gave wrong results: {shown}"
    figures = document["floor"] | document.get("summary", {})
    run.summary |= {name: value for name, value in figures.items() if value is not None}
