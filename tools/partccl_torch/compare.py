"""Runs ddp_step with each contender in turn, and prints the times side by side."""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_TOOLS = Path(__file__).resolve().parents[1]
# The contenders sum in different orders, which bfloat16 activations amplify.
_LOSS_TOLERANCE = 0.01

Result = dict[str, Any]


@dataclass(frozen=True)
class Contender:
    label: str
    backend: str
    library: Path


def _positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return number


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Times a transformer's DDP step, with all processes on one NVIDIA GPU.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("peer", type=Path, help="NCCL's libnccl.so.2, of version 2.30.3 or later")
    add("-b", "--build", type=Path, default=_TOOLS.parent / "build", help="holds bin/ and lib/")
    add("-n", "--processes", type=_positive, default=4, help="ranks")
    add("--mps", action="store_true", help="run them under MPS")
    add("--steps", type=_positive, default=10, help="timed steps")
    add("--layers", type=_positive, default=6, help="of the model")
    add("--sequences", type=_positive, default=8, help="a rank's batch")
    add("--timeout", type=_positive, default=90, help="seconds for each contender")
    add("--rehearse", action="store_true", help="try the tool itself: all use Gloo on the CPU")
    arguments = parser.parse_args()
    arguments.wrapper = arguments.build / "bin/partccl-run"
    arguments.ours = arguments.build / "lib/libnccl.so.2"
    for path in (arguments.peer, arguments.wrapper, arguments.ours):
        if not path.is_file():
            parser.error(f"there is no file '{path}'")
    return arguments


def _start(contender: Contender, arguments: argparse.Namespace) -> subprocess.Popen[str]:
    names = ("processes", "mps", "steps", "layers", "sequences", "rehearse")
    job = {name: getattr(arguments, name) for name in names}
    job |= {"backend": contender.backend, "library": str(contender.library.resolve())}
    command = [arguments.wrapper, "--share", "--library", contender.library]
    command += ["--mps"] if arguments.mps else []
    command += ["--", sys.executable, "-B", "-m", "partccl_torch.ddp_step", json.dumps(job)]
    search = os.pathsep.join(filter(None, [str(_TOOLS), os.environ.get("PYTHONPATH")]))
    # No daemon listens there, so the machine's own is not used.
    environment = {**os.environ, "PYTHONPATH": search, "CUDA_MPS_PIPE_DIRECTORY": "/nonexistent"}
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _measure(label: str, process: subprocess.Popen[str], seconds: int) -> Result | None:
    try:
        output, _ = process.communicate("go\n", seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        print(f"compare-ddp: {label} was stopped after {seconds} s", file=sys.stderr)
        return None
    if process.returncode != 0:
        print(f"compare-ddp: {label} failed with status {process.returncode}", file=sys.stderr)
        return None
    result: Result = json.loads(output)
    return result


def _report(results: dict[str, Result | None]) -> None:
    ours = results["PartCCL"]
    if ours:
        print(f"{ours['description']}\n")
    print("| | Step (ms) | Fastest, slowest | Against PartCCL | Without all-reduces (ms) | Loss |")
    print("|---|---|---|---|---|---|")
    for label, result in results.items():
        if not result:
            print(f"| {label} | failed | | | | |")
            continue
        ratio = f"{result['median'] / ours['median']:.2f}x" if ours else ""
        name = f"{label} {result['version']}" if label == "NCCL" else label
        print(
            f"| {name} | {result['median']:.1f} | {result['least']:.1f}, {result['most']:.1f} "
            f"| {ratio} | {result['alone']:.1f} | {result['loss']:.4f} |"
        )


def main() -> int:
    arguments = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    contenders = [
        Contender("PartCCL", "nccl", arguments.ours),
        Contender("Gloo", "gloo", arguments.ours),
        Contender("NCCL", "nccl", arguments.peer),
    ]
    with ExitStack() as stack:
        # All import PyTorch at once, and then wait for their turn.
        processes = {}
        for contender in contenders:
            process = processes[contender.label] = stack.enter_context(_start(contender, arguments))
            stack.callback(process.kill)
        results = {
            label: _measure(label, process, arguments.timeout)
            for label, process in processes.items()
        }
    _report(results)
    losses = [result["loss"] for result in results.values() if result]
    if not all(math.isclose(loss, losses[0], rel_tol=_LOSS_TOLERANCE) for loss in losses):
        print("compare-ddp: the losses differ", file=sys.stderr)
        return 1
    return 0 if all(results.values()) else 1
