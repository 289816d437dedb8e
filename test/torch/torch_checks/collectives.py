"""Every collective of torch.distributed, on the default group."""

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional

from .rank import COUNTS, LARGE, MEDIUM, SMALL, Rank, total

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_INTEGERS = (torch.int8, torch.uint8, torch.int32, torch.int64)


def _all_reduce(rank: Rank, what: str, data: Tensor, op: ReduceOp, expected: Tensor) -> None:
    dist.all_reduce(data, op)
    rank.expect(f"{what} of {len(data)} {data.dtype}", data, expected)


def all_reduce(rank: Rank) -> None:
    for count in (0, *COUNTS):
        inputs = rank.draw(count)
        _all_reduce(rank, "sum", rank.mine(inputs), ReduceOp.SUM, total(inputs))
    for dtype in (*_FLOATS, *_INTEGERS):
        inputs = rank.draw(SMALL)
        _all_reduce(rank, "sum", rank.mine(inputs, dtype), ReduceOp.SUM, total(inputs))
    inputs = rank.draw(LARGE)
    view = rank.mine(inputs, torch.bfloat16)[1:]
    _all_reduce(rank, "misaligned sum", view, ReduceOp.SUM, total(inputs)[1:])
    inputs = rank.draw(SMALL + 1)
    _all_reduce(rank, "sum", rank.mine(inputs).view(torch.complex64), ReduceOp.SUM, total(inputs))


def operators(rank: Rank) -> None:
    inputs = rank.draw(SMALL).cpu()
    factors, rare = inputs % 2 + 1, inputs < 2
    cases = [("max", inputs, ReduceOp.MAX, inputs.amax(0), torch.float16)]
    cases += [("min", inputs, ReduceOp.MIN, inputs.amin(0), torch.int64)]
    cases += [("product", factors, ReduceOp.PRODUCT, factors.prod(0), torch.float32)]
    cases += [("sum", rare, ReduceOp.SUM, rare.any(0), torch.bool)]
    cases += [("min", ~rare, ReduceOp.MIN, (~rare).all(0), torch.bool)]
    for what, operands, op, expected, dtype in cases:
        data = rank.mine(operands, dtype).to(rank.device)
        _all_reduce(rank, what, data, op, expected.to(rank.device))


def scaled_sums(rank: Rank) -> None:
    for count, dtype in ((SMALL, torch.bfloat16), (LARGE, torch.float32)):
        inputs = rank.draw(count)
        average = total(inputs).float() / rank.size
        _all_reduce(rank, "average", rank.mine(inputs, dtype), ReduceOp.AVG, average)
    # Not bfloat16, for which PyTorch passes a factor of the wrong type.
    for dtype in (torch.float16, torch.float32, torch.float64):
        inputs = rank.draw(SMALL)
        op = dist._make_nccl_premul_sum(0.25)
        _all_reduce(rank, "host PreMulSum", rank.mine(inputs, dtype), op, total(inputs).float() / 4)
    factors = torch.arange(1.0, rank.size + 1).to(rank.device)
    op = dist._make_nccl_premul_sum(factors[rank.index : rank.index + 1])
    parts = rank.draw_parts(MEDIUM)
    expected = (parts.float() * factors.view(-1, 1, 1)).sum(0)
    _all_reduce(rank, "device PreMulSum", rank.mine(parts), op, expected)
    output = rank.blank(expected[0])
    dist.reduce_scatter_tensor(output, rank.mine(parts).flatten(), op)
    rank.expect("reduce_scatter by device PreMulSum", output, expected[rank.index])


def fp8(rank: Rank) -> None:
    bits = rank.draw(SMALL) % 2
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        _all_reduce(rank, "sum", rank.mine(bits, dtype), ReduceOp.SUM, total(bits))


def broadcast(rank: Rank) -> None:
    # A root that stays can run ahead of its readers.
    for turn, count in enumerate((0, *COUNTS, *[SMALL] * 6)):
        inputs, root = rank.draw(count), min(turn, len(COUNTS)) % rank.size
        data = rank.mine(inputs)
        dist.broadcast(data, root)
        rank.expect(f"call {turn}, {count} from {root}", data, inputs[root])


def reduce(rank: Rank) -> None:
    for turn, count in enumerate(COUNTS):
        inputs, root = rank.draw(count), turn % rank.size
        data = rank.mine(inputs)
        dist.reduce(data, root)
        if rank.index == root:
            rank.expect(f"{count} to {root}", data, total(inputs))
        elif rank.on_gpu:  # Gloo leaves partial sums there.
            rank.expect(f"input of {count} to {root}", data, inputs[rank.index])


def all_gather(rank: Rank) -> None:
    for count in COUNTS:
        inputs = rank.draw_parts(count)[:, 0]
        output = rank.blank(inputs, torch.bfloat16)
        dist.all_gather_into_tensor(output.flatten(), rank.mine(inputs, torch.bfloat16))
        rank.expect(f"{count} into a tensor", output, inputs)
    inputs = rank.draw(MEDIUM)
    output, listed = rank.blank(inputs), rank.blank(inputs)
    output[rank.index] = inputs[rank.index]
    dist.all_gather_into_tensor(output.flatten(), output[rank.index])
    rank.expect("in place", output, inputs)
    dist.all_gather(list(listed), rank.mine(inputs))
    rank.expect("into a list", listed, inputs)


def reduce_scatter(rank: Rank) -> None:
    for count in COUNTS:
        parts = rank.draw_parts(count)
        output = rank.blank(parts[0, 0])
        dist.reduce_scatter_tensor(output, rank.mine(parts).flatten())
        rank.expect(f"{count} from a tensor", output, total(parts)[rank.index])
    parts = rank.draw_parts(MEDIUM)
    data, output = rank.mine(parts, torch.bfloat16), rank.blank(parts[0, 0])
    dist.reduce_scatter_tensor(data[rank.index], data.flatten())
    rank.expect("in place", data[rank.index], total(parts)[rank.index])
    dist.reduce_scatter(output, list(rank.mine(parts)))
    rank.expect("from a list", output, total(parts)[rank.index])


def uneven_lists(rank: Rank) -> None:
    """PyTorch makes these from a group of broadcasts, and one of reductions."""
    inputs = [rank.draw((MEDIUM, 1, SMALL)[peer % 3] + peer) for peer in range(rank.size)]
    outputs = [rank.blank(rows[0]) for rows in inputs]
    dist.all_gather(outputs, rank.mine(inputs[rank.index]))
    for peer, output in enumerate(outputs):
        rank.expect(f"all_gather from {peer}", output, inputs[peer][peer])
    output = rank.blank(inputs[rank.index][0])
    dist.reduce_scatter(output, [rank.mine(rows) for rows in inputs])
    rank.expect("reduce_scatter", output, total(inputs[rank.index]))


def gather_and_scatter(rank: Rank) -> None:
    for turn, count in enumerate(COUNTS):
        inputs, root = rank.draw_parts(count)[:, 0], turn % rank.size
        is_root = rank.index == root
        gathered, part = rank.blank(inputs), rank.blank(inputs[0])
        dist.gather(rank.mine(inputs), list(gathered) if is_root else None, root)
        if is_root:
            rank.expect(f"gather {count} to {root}", gathered, inputs)
        dist.scatter(part, [row.float() for row in inputs] if is_root else None, root)
        rank.expect(f"scatter {count} from {root}", part, inputs[rank.index])


def all_to_all(rank: Rank) -> None:
    for count in COUNTS:
        parts = rank.draw_parts(count)
        output = rank.blank(parts[0])
        dist.all_to_all_single(output, rank.mine(parts))
        rank.expect(f"{count} in a tensor", output, parts[:, rank.index])
    if not rank.on_gpu:  # Gloo takes no lists.
        return
    parts = rank.draw_parts(MEDIUM)
    output = rank.blank(parts[0])
    dist.all_to_all(list(output), list(rank.mine(parts)))
    rank.expect("lists", output, parts[:, rank.index])


def uneven_all_to_all(rank: Rank) -> None:
    """As a mixture of experts routes its tokens: some get nothing, and some much."""
    parts, peers = rank.draw_parts(LARGE), range(rank.size)
    lengths = (0, 1, parts.shape[2], SMALL, MEDIUM)

    def message(source: int, target: int, turn: int) -> Tensor:
        return parts[source, target, : lengths[(2 * source + target + turn) % len(lengths)]]

    for turn in range(2):
        sent = [message(rank.index, peer, turn) for peer in peers]
        due = [message(peer, rank.index, turn) for peer in peers]
        data, expected = torch.cat(sent).bfloat16(), torch.cat(due)
        output = rank.blank(expected, torch.bfloat16)
        dist.all_to_all_single(output, data, list(map(len, due)), list(map(len, sent)))
        rank.expect(f"routing {turn}", output, expected)


def objects(rank: Rank) -> None:
    values = [{"rank": peer, "text": "é" * 3000 * peer} for peer in range(rank.size)]
    last = rank.size - 1
    is_last, mine = rank.index == last, values[rank.index]

    def expect(what: str, actual: object, expected: object) -> None:
        rank.require(actual == expected, f"{what} gave {actual!r:.80}")

    received: list[object] = [None] * rank.size
    dist.all_gather_object(received, mine)
    expect("all_gather_object", received, values)
    received = [*values] if is_last else [None] * rank.size
    dist.broadcast_object_list(received, last)
    expect("broadcast_object_list", received, values)
    received = [None] * rank.size
    dist.gather_object(mine, received if is_last else None, last)
    expect("gather_object", received, values if is_last else [None] * rank.size)
    received = [None]
    dist.scatter_object_list(received, values if is_last else None, last)
    expect("scatter_object_list", received, [mine])
    if is_last:
        dist.send_object_list([mine], 0)
    elif rank.index == 0:
        dist.recv_object_list(received, last)
        expect("recv_object_list", received, [values[last]])


def coalescing(rank: Rank) -> None:
    parts = [rank.draw_parts(count) for count in (*range(1, 2000, 100), MEDIUM, LARGE, SMALL)]
    sums = [rank.mine(each) for each in parts]
    with dist._coalescing_manager():
        for data in sums:
            dist.all_reduce(data)
    gathered = [rank.blank(each[0]) for each in parts]
    with dist._coalescing_manager():
        for output, each in zip(gathered, parts, strict=True):
            dist.all_gather_into_tensor(output.flatten(), rank.mine(each[:, 0]))
    scattered = [rank.blank(each[0, 0]) for each in parts]
    with dist._coalescing_manager(async_ops=True) as works:
        for output, each in zip(scattered, parts, strict=True):
            dist.reduce_scatter_tensor(output, rank.mine(each).flatten())
    works.wait()
    for index, each in enumerate(parts):
        rank.expect(f"all_reduce {index}", sums[index], total(each))
        rank.expect(f"all_gather {index}", gathered[index], each[:, 0])
        rank.expect(f"reduce_scatter {index}", scattered[index], total(each)[rank.index])


def asynchronous(rank: Rank) -> None:
    """Streams alternate, as only blocking calls run in the caller's."""
    pending = []
    for count in (LARGE, 1, MEDIUM, SMALL):
        parts = rank.draw_parts(count)
        summed, blocking, exchanged = rank.mine(parts), rank.mine(parts), rank.blank(parts[0])
        work = dist.all_reduce(summed, async_op=True)
        pending.append((f"all_reduce of {count}", work, summed, total(parts)))
        dist.broadcast(blocking, 1)
        rank.expect(f"blocking broadcast of {count}", blocking, parts[1])
        work = dist.all_to_all_single(exchanged, rank.mine(parts), async_op=True)
        pending.append((f"all_to_all of {count}", work, exchanged, parts[:, rank.index]))
    for what, work, actual, expected in reversed(pending):
        work.wait()
        rank.expect(what, actual.clone(), expected)
    dist.barrier(async_op=True).wait()
    inputs = rank.draw(SMALL)
    summed = functional.all_reduce(rank.mine(inputs), "sum", dist.group.WORLD)
    rank.expect("functional all_reduce", functional.wait_tensor(summed), total(inputs))
