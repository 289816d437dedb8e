"""A rank's process, which runs the checks that it is sent."""

import faulthandler
import os
import signal
import traceback
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor

from .catalogue import Check
from .rank import Configuration, Rank

SHOW_STACK = signal.SIGUSR1
_FRAMES_SHOWN = 4


@dataclass
class Reply:
    failures: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    raised: bool = False


def _describe(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    places = [frame for frame in frames if Path(frame.filename).parent == Path(__file__).parent]
    path = " < ".join(
        f"{Path(frame.filename).name}:{frame.lineno}"
        for frame in reversed([*places[-_FRAMES_SHOWN:], frames[-1]])
    )
    return f"{path}: {type(error).__name__}: {error}"


def _run(rank: Rank, check: Check) -> Reply:
    reply = Reply()
    rank.failures, rank.remarks = reply.failures, reply.remarks
    try:
        rank.enter(check.world)
        check.run(rank)
        rank.verify()
    except Exception as error:
        traceback.print_exc()
        reply.failures.append(_describe(error))
        reply.raised = True
    return reply


def start_rank(
    index: int, configuration: Configuration, table: Tensor, store: Path, log: Path
) -> Rank:
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.enable(all_threads=False)
    faulthandler.register(SHOW_STACK)
    if not configuration.rehearsal:
        torch._C._accelerator_setAllocatorSettings(
            f"expandable_segments:{configuration.expandable}"
        )
        torch.cuda.set_device(0)
    return Rank(index, configuration, table, store)


def serve(
    index: int,
    configuration: Configuration,
    table: Tensor,
    store: Path,
    log: Path,
    pipe: Connection,
) -> None:
    rank = start_rank(index, configuration, table, store, log)
    while check := pipe.recv():
        print(f"== {check.name}", flush=True)
        pipe.send(_run(rank, check))
    # Many programs forget this, so one rank does too.
    if index < rank.size - 1 or configuration.rehearsal:
        dist.destroy_process_group()
