"""A small transformer's losses under each kind of parallelism, against one process's."""

import functools

import torch
from partccl_torch.model import Shape, Transformer, seeded_model, seeded_tokens
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

from .rank import Rank

SHAPE = Shape(layers=2, width=128, heads=8, vocabulary=101, length=16)
_SEQUENCES, _STEPS, _LEARNING_RATE = 16, 4, 0.3
# Each step changes the losses by several percent, and float32 rounds at 6e-8.
_TOLERANCE = 1e-5


def _losses(model: nn.Module, tokens: Tensor) -> Tensor:
    """[s, t] is the loss of sequence t before step s."""
    optimizer = torch.optim.SGD(model.parameters(), _LEARNING_RATE, foreach=False)
    history = []
    for _ in range(_STEPS):
        losses = model(tokens)
        losses.mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        history.append(losses.detach())
    return torch.stack(history)


@functools.cache
def _losses_of_one_process(device: torch.device) -> Tensor:
    return _losses(seeded_model(SHAPE).to(device), seeded_tokens(SHAPE, _SEQUENCES).to(device))


def _train(rank: Rank, model: nn.Module, share: int, shares: int) -> None:
    mine = slice(share * _SEQUENCES // shares, (share + 1) * _SEQUENCES // shares)
    expected = _losses_of_one_process(rank.device)[:, mine]
    actual = _losses(model, seeded_tokens(SHAPE, _SEQUENCES)[mine].to(rank.device))
    rank.expect("losses", actual, expected, _TOLERANCE)
    rank.verify()
    actual, expected = actual.cpu(), expected.cpu()
    rank.require(bool((expected[-1] < 0.95 * expected[0]).all()), "the model does not learn")
    rank.remarks.append(f"{(actual / expected - 1).abs().max():.0e}")


def _shard(model: Transformer, mesh: DeviceMesh) -> None:
    for module in (*model.blocks, model):
        fully_shard(module, mesh=mesh)


def _split_layers(model: Transformer, mesh: DeviceMesh) -> None:
    for block in model.blocks:
        plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
        parallelize_module(
            block, mesh, plan | {name: RowwiseParallel() for name in ("mix", "down")}
        )


def one_process(rank: Rank) -> None:
    """Apart from the others, as loading its kernels takes most of their time."""
    rank.require(bool(_losses_of_one_process(rank.device).isfinite().all()), "a loss is not finite")


def ddp(rank: Rank) -> None:
    # Only rank 0 starts with the right weights, and small buckets overlap with the backward pass.
    model = seeded_model(SHAPE, seed=rank.index).to(rank.device)
    _train(rank, DistributedDataParallel(model, bucket_cap_mb=0.5), rank.index, rank.size)


def fsdp2(rank: Rank) -> None:
    model = seeded_model(SHAPE).to(rank.device)
    _shard(model, init_device_mesh(rank.device.type, (rank.size,)))
    _train(rank, model, rank.index, rank.size)


def tensor_parallel(rank: Rank) -> None:
    model = seeded_model(SHAPE).to(rank.device)
    _split_layers(model, init_device_mesh(rank.device.type, (rank.size,)))
    _train(rank, model, 0, 1)


def fsdp2_with_tensor_parallel(rank: Rank) -> None:
    model = seeded_model(SHAPE).to(rank.device)
    mesh = init_device_mesh(rank.device.type, (rank.size // 2, 2), mesh_dim_names=("data", "layer"))
    _split_layers(model, mesh["layer"])
    _shard(model, mesh["data"])
    _train(rank, model, rank.index // 2, rank.size // 2)
