"""Point-to-point calls."""

import torch.distributed as dist
from torch import Tensor

from .rank import COUNTS, LARGE, MEDIUM, SMALL, Rank, total

Messages = list[tuple[Tensor, int]]


def exchange(sends: Messages, receives: Messages, group: dist.ProcessGroup | None = None) -> None:
    operations = [dist.P2POp(dist.irecv, data, peer, group) for data, peer in receives]
    operations += [dist.P2POp(dist.isend, data, peer, group) for data, peer in sends]
    for work in dist.batch_isend_irecv(operations):
        work.wait()


def ring(rank: Rank, counts: tuple[int, ...] = (0, *COUNTS)) -> None:
    right, left = (rank.index + 1) % rank.size, (rank.index - 1) % rank.size
    for count in counts:
        inputs = rank.draw(count)
        output = rank.blank(inputs[0])
        exchange([(rank.mine(inputs), right)], [(output, left)])
        rank.expect(f"{count} round the ring", output, inputs[left])


def batches(rank: Rank) -> None:
    """Several messages to every peer, which must keep their order."""
    # Gloo cannot send to itself.
    peers = [peer for peer in range(rank.size) if rank.on_gpu or peer != rank.index]
    sends, receives, due = [], [], []
    for count in (LARGE, 1, MEDIUM, 1):
        parts = rank.draw_parts(count)
        mine = rank.mine(parts)
        sends += [(mine[peer], peer) for peer in peers]
        receives += [(rank.blank(mine[peer]), peer) for peer in peers]
        due += [parts[peer, rank.index] for peer in peers]
    exchange(sends, receives)
    for (output, peer), expected in zip(receives, due, strict=True):
        rank.expect(f"{len(output)} from {peer}", output, expected)

    inputs, ends = rank.draw(MEDIUM), {0: rank.size - 1, rank.size - 1: 0}
    if rank.index in ends:
        output, peer = rank.blank(inputs[0]), ends[rank.index]
        exchange([(rank.mine(inputs), peer)], [(output, peer)])
        rank.expect("a batch that the other ranks have no part in", output, inputs[peer])


def pipeline(rank: Rank) -> None:
    """Lone calls: each stage adds to what it got, and the first can run far ahead."""
    for turn, count in enumerate((LARGE, 1, *[SMALL] * 4, MEDIUM)):
        inputs = rank.draw(count)
        data, received = rank.mine(inputs), rank.blank(inputs[0])
        if rank.index > 0:
            dist.recv(received, rank.index - 1)
            rank.expect(f"message {turn}, of {count}", received, total(inputs[: rank.index]))
            data += received
        if rank.index < rank.size - 1:
            dist.send(data, rank.index + 1)
    inputs = rank.draw(MEDIUM)
    data, peer = rank.mine(inputs), rank.index ^ 1
    (dist.isend if rank.index > peer else dist.irecv)(data, peer).wait()
    rank.expect("isend to the stage before", data, inputs[rank.index | 1])
