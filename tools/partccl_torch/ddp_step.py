"""One contender of compare-ddp. Its argument is the job and its output the result, in JSON."""

import ctypes
import functools
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch._dynamo  # The optimizers import it at first use, which takes seconds in every rank.
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from .forks import Fork, end_all
from .loaded import is_under_mps, preloaded_nccl
from .model import Shape, Transformer, seeded_model, seeded_tokens

# DDP arranges its buckets anew in the second.
_WARM_UP_STEPS = 3


@dataclass(frozen=True)
class Job:
    backend: str
    library: str
    processes: int
    mps: bool
    steps: int
    layers: int
    sequences: int
    rehearse: bool

    @property
    def shape(self) -> Shape:
        return Shape(self.layers, width=512, heads=8, vocabulary=8192, length=128)


def _time_steps(step: Callable[[], float], count: int) -> tuple[list[float], float]:
    """Each step's milliseconds, and the last loss."""
    times, loss = [], 0.0
    for _ in range(_WARM_UP_STEPS + count):
        start = time.perf_counter()
        loss = step()
        times.append((time.perf_counter() - start) * 1e3)
    return times[_WARM_UP_STEPS:], loss


def _nccl_version() -> str:
    code = ctypes.c_int()
    ctypes.CDLL(None).ncclGetVersion(ctypes.byref(code))
    return f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"


def _describe(job: Job, model: Transformer) -> str:
    device = "Gloo on the CPU" if job.rehearse else torch.cuda.get_device_name()
    millions = sum(weights.numel() for weights in model.parameters()) / 1e6
    return (
        f"{device}, PyTorch {torch.__version__}, {job.processes} processes "
        f"{'under' if job.mps else 'without'} MPS; {millions:.1f} M parameters, "
        f"{job.sequences} x {job.shape.length} tokens a rank; medians of {job.steps} steps"
    )


def _train(job: Job, model: Transformer, directory: Path, rank: int) -> None:
    os.dup2(2, 1)  # Libraries print there, and the parent's output is the result.
    device = torch.device("cpu") if job.rehearse else torch.device("cuda", 0)
    model.to(device)
    if not job.rehearse and is_under_mps() != job.mps:
        raise RuntimeError(f"MPS is {'off' if job.mps else 'on'}")
    backend, store = "gloo" if job.rehearse else job.backend, str(directory / "store")
    dist.init_process_group(
        backend, store=dist.FileStore(store, -1), rank=rank, world_size=job.processes
    )
    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
    batches = seeded_tokens(job.shape, job.processes * job.sequences).chunk(job.processes)
    tokens = batches[rank].to(device)

    def step() -> float:
        with torch.autocast("cuda", torch.bfloat16, enabled=not job.rehearse):
            loss = parallel(tokens).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())  # Waits for the whole step.

    times, loss = _time_steps(step, job.steps)
    with parallel.no_sync():
        alone, _ = _time_steps(step, job.steps)
    if rank == 0:
        result = {"median": statistics.median(times), "least": min(times), "most": max(times)}
        result |= {"alone": statistics.median(alone), "loss": loss}
        texts = {"version": _nccl_version(), "description": _describe(job, model)}
        (directory / "result").write_text(json.dumps({**result, **texts}))
    dist.destroy_process_group()


def _all_succeed(forks: list[Fork]) -> bool:
    try:
        while None in (statuses := [fork.status() for fork in forks]) and not any(statuses):
            time.sleep(0.01)
    finally:
        end_all(forks)
    return not any(statuses)


def main() -> None:
    job = Job(**json.loads(sys.argv[1]))
    if preloaded_nccl() != Path(job.library):
        sys.exit(f"compare-ddp: {preloaded_nccl()} is loaded in place of {job.library}")
    if not job.rehearse and not torch.cuda.is_available():
        sys.exit("compare-ddp: PyTorch sees no GPU")
    model = seeded_model(job.shape)
    if not sys.stdin.readline():
        return
    # Not TemporaryDirectory, which each rank's exit would remove.
    directory = Path(tempfile.mkdtemp())
    try:
        ranks = range(job.processes)
        train = functools.partial(_train, job, model, directory)
        if not _all_succeed([Fork(functools.partial(train, rank)) for rank in ranks]):
            sys.exit(1)
        print((directory / "result").read_text())
    finally:
        shutil.rmtree(directory)


if __name__ == "__main__":
    main()
