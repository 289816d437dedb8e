"""What a check has at hand: its rank, inputs that all ranks know, and a way to state results."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor

# In elements. They are odd, so that ends and slices are not aligned.
SMALL, MEDIUM, LARGE = 1003, 300_001, (8 << 20) + 1
COUNTS = (1, SMALL, MEDIUM, LARGE)

# Sums of eight inputs are exact in every type but fp8.
_INPUT_LIMIT = 16
_UNWRITTEN = 127
_ROW_DISTANCE, _DRAW_DISTANCE, _SLACK = 1009, 10_007, 1 << 20


class World(enum.Enum):
    """How the default group is made."""

    EAGER = enum.auto()  # With device_id: subgroups come from ncclCommSplit.
    LAZY = enum.auto()  # Without: each communicator has its own id, and is made at first use.
    NON_BLOCKING = enum.auto()


@dataclass(frozen=True)
class Configuration:
    processes: int
    mps: bool
    expandable: bool
    rehearsal: bool

    def __str__(self) -> str:
        sharing = "Gloo on the CPU" if self.rehearsal else "MPS" if self.mps else "no MPS"
        segments = "expandable" if self.expandable else "plain"
        return f"{self.processes} processes, {sharing}, {segments} segments"


@dataclass(frozen=True)
class _Result:
    what: str
    actual: Tensor
    expected: Tensor
    tolerance: float
    ready: torch.cuda.Event | None


def random_table() -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(
        _INPUT_LIMIT, (LARGE + 2 * _SLACK,), dtype=torch.uint8, generator=generator
    )


class Rank:
    def __init__(
        self, index: int, configuration: Configuration, table: Tensor, store: Path
    ) -> None:
        self.index, self.size, self.configuration = index, configuration.processes, configuration
        self.on_gpu = not configuration.rehearsal
        self.device = torch.device("cuda", 0) if self.on_gpu else torch.device("cpu")
        self.store = dist.FileStore(str(store), -1)
        self.world: World | None = None
        self.failures: list[str] = []
        self.remarks: list[str] = []
        self._table = table.to(self.device)
        self._results: list[_Result] = []
        self._draws = self._keys = 0

    def draw(self, count: int) -> Tensor:
        """New inputs, as bytes, of which row r is rank r's. All ranks must draw alike."""
        self._draws += 1
        start = self._draws * _DRAW_DISTANCE % _SLACK
        return self._table.as_strided((self.size, count), (_ROW_DISTANCE, 1), start)

    def draw_parts(self, count: int) -> Tensor:
        """[r, p] is what rank r has for rank p. A rank's parts together hold about `count`."""
        part = -(-count // self.size)
        return self.draw(part * self.size).unflatten(1, (self.size, part))

    def mine(self, inputs: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return inputs[self.index].to(dtype, copy=True, memory_format=torch.contiguous_format)

    def blank(self, like: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """An output that holds no right value yet."""
        return torch.full(like.shape, _UNWRITTEN, dtype=dtype, device=self.device)

    def expect(self, what: str, actual: Tensor, expected: Tensor, tolerance: float = 0) -> None:
        """Compares only in verify(), so that calls follow each other as they do in a program."""
        ready = torch.cuda.current_stream().record_event() if self.on_gpu else None
        self._results.append(_Result(what, actual, expected, tolerance, ready))

    def require(self, holds: bool, failure: str) -> None:
        if not holds:
            self.failures.append(failure)

    def verify(self) -> None:
        results, self._results = self._results, []
        for result in results:
            # The log then tells which call hangs.
            if result.ready and not result.ready.query():
                print(f"waiting for: {result.what}", flush=True)
                result.ready.synchronize()
        self.failures += filter(None, map(_difference, results))
        self.synchronize()

    def synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def new_key(self) -> str:
        """For the store. All ranks must ask alike."""
        self._keys += 1
        return f"key{self._keys}"

    def meet(self) -> None:
        """A barrier on the host, which does not involve the GPU."""
        key = self.new_key()
        self.store.set(f"{key}/{self.index}", "here")
        self.store.wait([f"{key}/{peer}" for peer in range(self.size)])

    def options(self) -> object:
        if self.world is not World.NON_BLOCKING:
            return None
        options = dist.ProcessGroupNCCL.Options()
        options.config.blocking = 0
        return options

    def enter(self, world: World) -> None:
        if world is self.world:
            return
        if self.world:
            dist.destroy_process_group()
        self.world = world
        dist.init_process_group(
            "nccl" if self.on_gpu else "gloo",
            store=dist.PrefixStore(self.new_key(), self.store),
            rank=self.index,
            world_size=self.size,
            pg_options=self.options(),
            device_id=self.device if self.on_gpu and world is not World.LAZY else None,
        )

    @contextmanager
    def group_among(self, teams: list[list[int]]) -> Iterator[tuple[dist.ProcessGroup, list[int]]]:
        """Makes a group of each team, and gives this rank's with its members."""
        groups = [(dist.new_group(team, pg_options=self.options()), team) for team in teams]
        ((group, members),) = [(group, team) for group, team in groups if self.index in team]
        yield group, members
        self.verify()
        dist.destroy_process_group(group)


def total(inputs: Tensor) -> Tensor:
    return inputs.sum(0, dtype=torch.uint8)


def _as_numbers(tensor: Tensor) -> Tensor:
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().flatten()


def _difference(result: _Result) -> str | None:
    actual, expected = _as_numbers(result.actual), _as_numbers(result.expected)
    if actual.shape != expected.shape:
        return f"{result.what}: {len(actual)} values in place of {len(expected)}"
    if torch.equal(actual, expected):
        return None
    actual, expected = actual.cpu(), expected.cpu()
    wrong = (~torch.isclose(actual, expected, rtol=result.tolerance, atol=0)).nonzero().flatten()
    if len(wrong) == 0:
        return None
    first, last = int(wrong[0]), int(wrong[-1])
    unwritten = int((actual[wrong] == _UNWRITTEN).sum())
    return (
        f"{result.what}: {len(wrong)} of {len(actual)} wrong ({unwritten} unwritten) in "
        f"[{first}, {last}]; the first is {actual[first]:.8g}, not {expected[first]:.8g}"
    )
