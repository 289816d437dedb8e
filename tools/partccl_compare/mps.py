"""A private MPS daemon, which no other program on the machine finds."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

CONTROL = "nvidia-cuda-mps-control"
_CONTROL_SECONDS = 20


class MpsError(Exception):
    """The daemon did not start."""


class MpsDaemon:
    """Runs from the first call of client_environment() until stop()."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._environment: dict[str, str] | None = None

    def client_environment(self, base: Mapping[str, str]) -> dict[str, str]:
        if self._environment is None:
            self._environment = self._start(base)
        environment = {**base, **_directories(self._environment["CUDA_MPS_PIPE_DIRECTORY"])}
        # Clients see only the daemon's GPU, and under a new number.
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        return environment

    def _start(self, base: Mapping[str, str]) -> dict[str, str]:
        directory = tempfile.mkdtemp(prefix="mps", dir=self._scratch)
        environment = {**base, **_directories(directory)}
        log = Path(directory, "start.log")
        try:
            # Not a pipe, which the daemon would hold open.
            with log.open("w") as output:
                subprocess.run(
                    [CONTROL, "-d"],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=_CONTROL_SECONDS,
                    check=True,
                )
        except (OSError, subprocess.SubprocessError) as error:
            message = f"cannot start the MPS daemon: {error} {log.read_text(errors='replace')}"
            raise MpsError(message.strip()) from error
        return environment

    def stop(self) -> None:
        environment, self._environment = self._environment, None
        if environment is None:
            return
        try:
            # -t also ends a server whose clients were killed in the middle of a kernel.
            subprocess.run(
                [CONTROL],
                input=b"quit -t 3\n",
                env=environment,
                stdout=subprocess.DEVNULL,
                timeout=_CONTROL_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError as error:
            print(f"compare: the MPS daemon did not quit: {error}", file=sys.stderr)


def _directories(directory: str) -> dict[str, str]:
    return {"CUDA_MPS_PIPE_DIRECTORY": directory, "CUDA_MPS_LOG_DIRECTORY": directory}
