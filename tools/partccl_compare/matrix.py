"""What is compared: the rows, the peer's settings, and the launches that cover them."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20
SIZE_FACTOR = 4
CPU_RANKS = 2
TYPES_NOT_IN_MPI = ("half", "bfloat16", "f8e4m3", "f8e5m2")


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


ROWS = {
    row.name: row
    for row in (
        Row("green", Placement.GREEN, "plain", 256 * MIB),
        Row("mps-registered", Placement.MPS, "registered", 256 * MIB),
        Row("mps-plain", Placement.MPS, "plain", 256 * MIB),
        Row("turns", Placement.TURNS, "plain", KIB),
        Row("cpu", Placement.CPU, "plain", 64 * MIB),
    )
}

# Starting the replays of 8 ranks takes about 100 us, which 1,000 calls make small.
_GRAPH_TIMING = ("-n", "1000", "--max-batch-ms", "10", "--graph-max-bytes", "8M")
TIMING_FLAGS = {
    Placement.GREEN: _GRAPH_TIMING,
    Placement.MPS: _GRAPH_TIMING,
    Placement.TURNS: ("-n", "100", "--max-batch-ms", "30"),
    Placement.CPU: ("-n", "5000", "--max-batch-ms", "20", "-w", "3"),
}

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


@dataclass(frozen=True)
class Job:
    """What one launch measures. Rows with one placement share it, since starting is slow."""

    placement: Placement
    ranks: int
    rows: tuple[Row, ...]
    types: tuple[str, ...]
    sizes: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.placement.value}, {self.ranks} ranks"


def _sizes_up_to(largest: int) -> Iterator[int]:
    size = KIB
    while size <= largest:
        yield size
        size *= SIZE_FACTOR


def plan_jobs(
    placement: Placement,
    rows: Sequence[Row],
    rank_counts: Sequence[int],
    types: Sequence[str],
    largest_size: int,
) -> list[Job]:
    """The launches for those of `rows` that have this placement."""
    own_rows = tuple(row for row in rows if row.placement is placement)
    if not own_rows:
        return []
    sizes = tuple(_sizes_up_to(min(largest_size, own_rows[0].largest_size)))
    counts = [CPU_RANKS] if placement is Placement.CPU else rank_counts
    return [Job(placement, ranks, own_rows, tuple(types), sizes) for ranks in counts]
