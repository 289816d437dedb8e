"""A rank that still computes must not be held up by the peers that wait for it."""

import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor

from .messages import exchange
from .rank import LARGE, Rank, total

_PRODUCTS = 30
_MOST_SLOWDOWN = 3
_SLACK_SECONDS = 0.02


def _multiplier(rank: Rank) -> Callable[[], float]:
    """A function that gives the time of some products, each block of which fills a compute unit."""
    if rank.index != 0:
        return lambda: 0
    side = 8192 if rank.on_gpu else 16
    matrix = torch.ones(side, side, dtype=torch.bfloat16, device=rank.device)
    product = matrix @ matrix

    def multiply() -> float:
        rank.synchronize()
        start = time.perf_counter()
        for _ in range(_PRODUCTS):
            torch.matmul(matrix, matrix, out=product)
        rank.synchronize()
        return time.perf_counter() - start

    return multiply


def _compute_while_others_wait(
    rank: Rank, call: Callable[[Tensor], None], expected: Callable[[Tensor], Tensor]
) -> None:
    multiply, inputs = _multiplier(rank), rank.draw(LARGE)
    warm_up, data = rank.mine(inputs), rank.mine(inputs)
    call(warm_up)
    rank.synchronize()
    rank.meet()
    alone = multiply()
    rank.meet()
    # On the CPU the call would block.
    is_early = rank.index != 0 and rank.on_gpu
    if is_early:
        call(data)
    rank.meet()
    waited_for = multiply()
    if not is_early:
        call(data)
    rank.expect("the late call", data, expected(inputs))
    if rank.index == 0:
        times = f"{alone * 1e3:.0f} -> {waited_for * 1e3:.0f} ms"
        rank.remarks.append(times)
        is_fast = waited_for < _MOST_SLOWDOWN * alone + _SLACK_SECONDS
        rank.require(is_fast, f"the products crawl while the other ranks wait: {times}")


def late_all_reduce(rank: Rank) -> None:
    _compute_while_others_wait(rank, dist.all_reduce, total)


def late_send(rank: Rank) -> None:
    def distribute(data: Tensor) -> None:
        if rank.index == 0:
            exchange([(data, peer) for peer in range(1, rank.size)], [])
        else:
            dist.recv(data, 0)

    _compute_while_others_wait(rank, distribute, lambda inputs: inputs[0])
