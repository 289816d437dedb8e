"""Subgroups, and the life cycle of communicators."""

import torch.distributed as dist
from torch.distributed import distributed_c10d

from .messages import ring
from .rank import LARGE, MEDIUM, SMALL, Rank, total

_ROUNDS = 3


def _pairs(rank: Rank) -> list[list[int]]:
    return [[first, first + 1] for first in range(0, rank.size, 2)]


def _evens_and_odds(rank: Rank) -> list[list[int]]:
    return [list(range(first, rank.size, 2)) for first in range(2)]


def _use(rank: Rank, what: str, group: dist.ProcessGroup | None, members: list[int]) -> None:
    """Ranks outside the group call this too."""
    for count in (SMALL, MEDIUM):
        inputs = rank.draw(count)
        if rank.index not in members:
            continue
        theirs = inputs[members]
        summed, copied, gathered = rank.mine(inputs), rank.mine(inputs), rank.blank(theirs)
        dist.all_reduce(summed, group=group)
        rank.expect(f"all_reduce of {count} in {what}", summed, total(theirs))
        dist.broadcast(copied, members[-1], group=group)
        rank.expect(f"broadcast of {count} in {what}", copied, theirs[-1])
        dist.all_gather_into_tensor(gathered.flatten(), rank.mine(inputs), group=group)
        rank.expect(f"all_gather of {count} in {what}", gathered, theirs)


def subgroups(rank: Rank) -> None:
    with rank.group_among(_evens_and_odds(rank)) as (group, members):
        _use(rank, "every other rank", group, members)
    with rank.group_among([[0], list(range(1, rank.size))]) as (group, members):
        _use(rank, f"{len(members)} ranks", group, members)


def basics(rank: Rank) -> None:
    """For a default group that is made in another way."""
    _use(rank, "the default group", None, list(range(rank.size)))
    ring(rank, (SMALL, MEDIUM))


def nested_split(rank: Rank) -> None:
    parent = dist.split_group(split_ranks=_evens_and_odds(rank))
    members = dist.get_process_group_ranks(parent)
    kept = members[len(members) // 2 :]
    child = dist.split_group(parent, [[members.index(member) for member in kept]])
    _use(rank, "the parent", parent, members)
    rank.verify()
    dist.destroy_process_group(parent)
    _use(rank, "a child that outlives its parent", child, kept)
    rank.verify()
    if rank.index in kept:
        dist.destroy_process_group(child)


def _reduce_at_once(rank: Rank, groups: list[tuple[dist.ProcessGroup | None, list[int]]]) -> None:
    calls = []
    for group, members in groups * _ROUNDS:
        inputs = rank.draw(LARGE)
        calls.append((group, members, rank.mine(inputs), total(inputs[members])))
    rank.synchronize()
    rank.meet()
    works = [dist.all_reduce(data, group=group, async_op=True) for group, _, data, _ in calls]
    for work, (_, members, data, expected) in zip(works, calls, strict=True):
        work.wait()
        rank.expect(f"large all_reduce among {members}", data, expected)


def groups_at_once(rank: Rank) -> None:
    """Their kernels compete for one GPU, and none may keep another's peers from starting."""
    with rank.group_among(_pairs(rank)) as pair:
        _reduce_at_once(rank, [pair])
        with rank.group_among(_evens_and_odds(rank)) as half:
            _reduce_at_once(rank, [pair, half, (None, list(range(rank.size)))])


def shrink(rank: Rank) -> None:
    everyone = list(range(rank.size))
    cases = {0: distributed_c10d.SHRINK_DEFAULT, rank.size - 1: distributed_c10d.SHRINK_ABORT}
    for leaver, flags in cases.items():
        group = dist.new_group(everyone)
        _use(rank, "the parent", group, everyone)
        rank.verify()
        rank.meet()
        if rank.index != leaver:
            group = dist.shrink_group([leaver], group, flags)
        _use(rank, f"all but {leaver}", group, [peer for peer in everyone if peer != leaver])
        rank.verify()
        dist.destroy_process_group(group)


def abort(rank: Rank) -> None:
    """Ends a call that the others never make. The default group must go on working."""
    everyone = list(range(rank.size))
    group = dist.new_group(everyone)
    _use(rank, "the group", group, everyone)
    data = rank.mine(rank.draw(MEDIUM))
    rank.verify()
    rank.meet()
    if rank.index == 0:
        dist.all_reduce(data, group=group, async_op=True)
        distributed_c10d._abort_process_group(group)
        rank.synchronize()
    rank.meet()
    if rank.index != 0:
        distributed_c10d._abort_process_group(group)
    _use(rank, "the default group", None, everyone)
