"""That the configuration is what it claims to be."""

from pathlib import Path

import torch
import torch.distributed as dist
from partccl_torch.loaded import is_under_mps, preloaded_nccl

from .rank import Rank


def start(rank: Rank) -> None:
    dist.barrier()
    if not rank.on_gpu:
        return
    wanted = rank.configuration
    if rank.index == 0:
        # Only PyTorch has made a communicator, so its library wrote the version line.
        log = Path("/proc/self/fd/1").read_text(errors="replace")
        rank.require("+partccl" in log, f"PyTorch uses {preloaded_nccl()}, which is not PartCCL")
    if not torch.version.hip:
        rank.require(is_under_mps() == wanted.mps, f"MPS is {'off' if wanted.mps else 'on'}")
    kinds = {segment["is_expandable"] for segment in torch.cuda.memory_snapshot()}
    rank.require(kinds == {wanted.expandable}, f"the segments have is_expandable in {kinds}")
