"""Launches all_reduce_perf with a chosen library, under a time limit, and reads its results."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .matrix import SIZE_FACTOR, TIMING_FLAGS, Job, Placement
from .mps import MpsDaemon, MpsError
from .results import Point, Run

_BATCHES = 5
_LOG_LINES_SHOWN = 12
_SECONDS_TO_END = 5
# The limit of a whole launch, over that of a step. It ends those that hang while starting.
_STEPS_IN_A_LAUNCH = 6
_STATUS_AFTER_TIMEOUT = 4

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
    measures_copy_rate: bool = False


@dataclass(frozen=True)
class Runner:
    program: Path
    scratch: Path
    mps: MpsDaemon
    step_seconds: int
    one_thread: bool

    def run(self, job: Job, contender: Contender) -> Run:
        directory = Path(tempfile.mkdtemp(prefix="run", dir=self.scratch))
        output, log = directory / "results.json", directory / "log"
        run = Run(contender.label)
        start = time.monotonic()
        try:
            environment = self._environment(job, contender, directory)
            run.failure = self._execute(self._command(job, contender, output), environment, log)
        except (MpsError, OSError) as error:
            run.failure = f"did not start: {error}"
        run.seconds = time.monotonic() - start
        _read_results(output, contender, run)
        if run.failure:
            # Clients that die with kernels running can leave their server unusable.
            self.mps.stop()
        return run

    def _command(self, job: Job, contender: Contender, output: Path) -> list[str]:
        command = [*_launcher(job), str(self.program), *TIMING_FLAGS[job.placement]]
        command += ["-b", str(job.sizes[0]), "-e", str(job.sizes[-1]), "-f", str(SIZE_FACTOR)]
        command += ["-d", ",".join(job.types), "--out-of-place-only", "--batches", str(_BATCHES)]
        command += ["--buffers", ",".join(row.buffers for row in job.rows)]
        command += ["-T", str(self.step_seconds), "-J", str(output)]
        if job.placement is Placement.GREEN:
            command += ["--green", "-p", "1", "-g" if self.one_thread else "-t", str(job.ranks)]
        if contender.library is None:
            command.append("--mpi")
        if contender.measures_copy_rate:
            command.append("--copy-rate")
        return command

    def _environment(self, job: Job, contender: Contender, directory: Path) -> dict[str, str]:
        environment = {**_DEFAULT_ENVIRONMENT, **os.environ}
        environment["PARTCCL_BACKEND"] = "cpu" if job.placement is Placement.CPU else "cuda"
        environment["NCCL_MULTI_RANK_GPU_ENABLE"] = "1"
        # With more GPUs in sight, the ranks would spread over them.
        visible = environment.get("CUDA_VISIBLE_DEVICES", "0")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[0]
        if job.placement is Placement.MPS:
            environment = self.mps.client_environment(environment)
        else:
            # No daemon listens there, so the machine's own is not used either.
            environment["CUDA_MPS_PIPE_DIRECTORY"] = str(directory)
        if contender.library:
            (directory / "libnccl.so.2").symlink_to(contender.library)
            # The library's own directory comes last, for what it needs beside it.
            search = [directory, environment.get("LD_LIBRARY_PATH"), contender.library.parent]
            environment["LD_LIBRARY_PATH"] = ":".join(str(path) for path in search if path)
        return {**environment, **contender.environment}

    def _execute(self, command: list[str], environment: Mapping[str, str], log: Path) -> str | None:
        """Returns what went wrong, if anything."""
        limit = self.step_seconds * _STEPS_IN_A_LAUNCH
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


def _launcher(job: Job) -> list[str]:
    if job.placement is Placement.GREEN:
        return []
    # NCCL's helper threads need cores beside their rank's.
    binding = "core:overload-allowed,if-supported" if job.placement is Placement.CPU else "none"
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    return ["mpirun", "-q", *as_root, "--oversubscribe", "--bind-to", binding, "-n", str(job.ranks)]


def _end(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that mpirun ends its ranks."""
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


def _read_results(output: Path, contender: Contender, run: Run) -> None:
    try:
        document: dict[str, Any] = json.loads(output.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        run.failure = run.failure or f"left no results: {error}"
        return
    if contender.library and Path(document["library"]) != contender.library:
        run.failure = f"loaded {document['library']} instead of {contender.library}"
        return
    run.device = document["ranks"][0]["name"]
    wrong = []
    for row in document["rows"]:
        measured = row["out_of_place"]
        if measured["wrong"]:
            wrong.append(f"{row['type']} at {row['bytes']} B")
        elif measured["time_us"] > 0:
            run.microseconds[Point(row["buffers"], row["type"], row["bytes"])] = measured["time_us"]
    if wrong:
        run.failure = f"gave wrong results: {', '.join(wrong)}"
    summary = document.get("summary", {})
    run.summary = {name: value for name, value in summary.items() if value is not None}
