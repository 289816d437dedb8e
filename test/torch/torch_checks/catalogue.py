"""All checks, in the order in which they run."""

from collections.abc import Callable
from dataclasses import dataclass

from . import bindings, collectives, contention, graphs, groups, messages, setup, training
from .rank import Rank, World


@dataclass(frozen=True)
class Check:
    run: Callable[[Rank], None]
    world: World = World.EAGER
    needs_nccl: bool = False
    may_warn: bool = False
    loads_much: bool = False

    @property
    def name(self) -> str:
        prefix = "" if self.world is World.EAGER else f"{self.world.name.lower()}_"
        return prefix + self.run.__name__


START = Check(setup.start, loads_much=True)
CHECKS = (
    Check(collectives.all_reduce),
    Check(collectives.operators),
    Check(collectives.scaled_sums, needs_nccl=True),
    Check(collectives.fp8, needs_nccl=True),
    Check(collectives.broadcast),
    Check(collectives.reduce),
    Check(collectives.all_gather),
    Check(collectives.reduce_scatter),
    Check(collectives.uneven_lists, needs_nccl=True),
    Check(collectives.gather_and_scatter),
    Check(collectives.all_to_all),
    Check(collectives.uneven_all_to_all),
    Check(collectives.objects),
    Check(collectives.coalescing),
    Check(collectives.asynchronous),
    Check(messages.ring),
    Check(messages.batches),
    Check(messages.pipeline),
    Check(groups.subgroups),
    Check(groups.nested_split, needs_nccl=True),
    Check(groups.groups_at_once),
    Check(groups.shrink, needs_nccl=True),
    Check(groups.abort, needs_nccl=True, may_warn=True),
    Check(graphs.graphs),
    Check(bindings.ctypes_calls),
    Check(training.one_process, loads_much=True),
    Check(training.ddp),
    Check(training.fsdp2),
    Check(training.tensor_parallel),
    Check(training.fsdp2_with_tensor_parallel),
    Check(contention.late_all_reduce),
    Check(contention.late_send),
    Check(groups.basics, World.NON_BLOCKING, needs_nccl=True),
    Check(groups.subgroups, World.NON_BLOCKING, needs_nccl=True),
    Check(groups.basics, World.LAZY),
    Check(groups.subgroups, World.LAZY),
    Check(messages.pipeline, World.LAZY),
)
