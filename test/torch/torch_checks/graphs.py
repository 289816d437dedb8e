"""Calls that are captured once, and replayed on new data between direct calls."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor

from .messages import exchange
from .rank import LARGE, SMALL, Rank, total

# From a rank's parts to its results, and from all ranks' parts to what those should be.
Calls = Callable[[Tensor], dict[str, Tensor]]


def replay(rank: Rank, count: int, calls: Calls, expected: Calls) -> None:
    data = rank.mine(rank.draw_parts(count))
    if rank.on_gpu:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = calls(data)
    for way in ("replay", "direct", "replay", "replay") if rank.on_gpu else ("direct",):
        parts = rank.draw_parts(count)
        data.copy_(parts[rank.index])
        if way == "replay":
            graph.replay()
        due = expected(parts)
        for name, result in (results if way == "replay" else calls(data)).items():
            rank.expect(f"{name} of {count}, {way}", result.clone(), due[name])
    rank.verify()


def graphs(rank: Rank) -> None:
    right, left = (rank.index + 1) % rank.size, (rank.index - 1) % rank.size

    def calls(data: Tensor) -> dict[str, Tensor]:
        out = {name: data.clone() for name in ("all_reduce", "broadcast")}
        out |= {name: rank.blank(data) for name in ("all_gather", "all_to_all", "ring")}
        out["reduce_scatter"] = rank.blank(data[0])
        work = dist.all_reduce(out["all_reduce"], group=group, async_op=True)
        dist.broadcast(out["broadcast"], 1, group=group)
        work.wait()
        dist.all_gather_into_tensor(out["all_gather"].flatten(), data[0], group=group)
        dist.reduce_scatter_tensor(out["reduce_scatter"], data.flatten(), group=group)
        dist.all_to_all_single(out["all_to_all"], data, group=group)
        exchange([(data, right)], [(out["ring"], left)], group)
        return out

    def expected(parts: Tensor) -> dict[str, Tensor]:
        return {
            "all_reduce": total(parts),
            "broadcast": parts[1],
            "all_gather": parts[:, 0],
            "reduce_scatter": total(parts)[rank.index],
            "all_to_all": parts[:, rank.index],
            "ring": parts[left],
        }

    # A new group, so that whatever a first call sets up is set up during a capture.
    with rank.group_among([list(range(rank.size))]) as (group, _):
        for count in (SMALL, LARGE):
            replay(rank, count, calls, expected)
