"""What is compared: the rows, the peer's settings, and the launches that cover them."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

KIB = 1 << 10
MIB = 1 << 20
SIZE_FACTOR = 4
CPU_RANKS = 2
GROUP_CALLS = 100
TYPES_NOT_IN_MPI = ("half", "bfloat16", "f8e4m3", "f8e5m2")

API_OPERATIONS = (
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "alltoall",
    "gather",
    "scatter",
    "sendrecv",
)
OPERATIONS_NOT_IN_MPI = ("hypercube", "alltoallv")


class Placement(enum.Enum):
    """Where the ranks run."""

    GREEN = "green"
    MPS = "mps"
    TURNS = "turns"
    CPU = "cpu"


@dataclass(frozen=True)
class Row:
    name: str
    placement: Placement
    buffers: str  # as all_reduce_perf's --buffers
    largest_size: int
    calls_per_group: int = 1


ROWS = {
    row.name: row
    for row in (
        Row("green", Placement.GREEN, "plain", 256 * MIB),
        Row("mps-registered", Placement.MPS, "registered", 256 * MIB),
        Row("mps-plain", Placement.MPS, "plain", 256 * MIB),
        Row("green-groups", Placement.GREEN, "plain", KIB, GROUP_CALLS),
        Row("mps-groups", Placement.MPS, "plain", KIB, GROUP_CALLS),
        Row("turns", Placement.TURNS, "plain", KIB),
        Row("cpu", Placement.CPU, "plain", 64 * MIB),
    )
}


def timing_flags(placement: Placement, quick: bool) -> list[str]:
    # Starting the replays of 8 ranks takes about 100 us, which 1,000 calls make small.
    in_graphs = ("-n 1000 --graph-max-bytes 8M", 10)
    flags, batch_milliseconds = {
        Placement.GREEN: in_graphs,
        Placement.MPS: in_graphs,
        Placement.TURNS: ("-n 100", 30),
        Placement.CPU: ("-n 5000 -w 3", 20),
    }[placement]
    batches = 5
    if quick:
        batches, batch_milliseconds = 3, batch_milliseconds // 3
    return f"{flags} --batches {batches} --max-batch-ms {batch_milliseconds}".split()


USUAL_PEER_SETTINGS = ("default", "max", "fixed")
# "unordered" gives up the ordering of replays against direct calls, which the others keep.
PEER_SETTINGS = (*USUAL_PEER_SETTINGS, "unordered")


def peer_environment(setting: str, ranks: int) -> Mapping[str, str]:
    """The variables behind one of PEER_SETTINGS."""
    blocks = str(max(1, 128 // ranks))
    fixed = {"NCCL_MIN_CTAS": blocks, "NCCL_MAX_CTAS": blocks, "NCCL_CGA_CLUSTER_SIZE": "0"}
    environments: dict[str, dict[str, str]] = {
        "default": {},
        "max": {"NCCL_MAX_CTAS": blocks},
        "fixed": fixed,
        "unordered": {**fixed, "NCCL_GRAPH_MIXING_SUPPORT": "0"},
    }
    return environments[setting]


class Point(NamedTuple):
    operation: str
    buffers: str
    type: str
    size: int
    calls_per_group: int


@dataclass(frozen=True)
class Job:
    """What one launch measures. Rows with one placement share it, since starting is slow."""

    placement: Placement
    ranks: int
    rows: tuple[Row, ...]
    operations: tuple[str, ...]
    types: tuple[str, ...]
    largest_size: int

    def __str__(self) -> str:
        return f"{self.placement.value}, {self.ranks} ranks"

    def sizes(self, row: Row) -> list[int]:
        return list(_sizes_up_to(min(self.largest_size, row.largest_size)))

    def points(self, operation: str, row: Row, type_name: str) -> list[Point]:
        return [
            Point(operation, row.buffers, type_name, size, row.calls_per_group)
            for size in self.sizes(row)
        ]


def _sizes_up_to(largest: int) -> Iterator[int]:
    size = KIB
    while size <= largest:
        yield size
        size *= SIZE_FACTOR


@dataclass(frozen=True)
class Matrix:
    rows: Sequence[Row]
    rank_counts: Sequence[int]
    operations: tuple[str, ...]
    types: tuple[str, ...]
    largest_size: int

    def jobs(self, placement: Placement) -> list[Job]:
        """The launches for the rows that have this placement."""
        rows = tuple(row for row in self.rows if row.placement is placement)
        counts = [CPU_RANKS] if placement is Placement.CPU else self.rank_counts
        return [
            Job(placement, ranks, rows, self.operations, self.types, self.largest_size)
            for ranks in (counts if rows else ())
        ]
