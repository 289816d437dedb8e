"""Jobs in each of which a random rank is killed at a random moment. The others have to end."""

import functools
import itertools
import os
import random
import re
import resource
import signal
import statistics
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
import torch.distributed as dist
from partccl_torch.forks import Fork, end_all
from partccl_torch.model import seeded_model, seeded_tokens
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from .rank import COUNTS, Configuration, Rank, World, random_table
from .team import summarize
from .training import SHAPE
from .worker import SHOW_STACK, start_rank

_SECONDS_TO_START, _SECONDS_FOR_STACKS, _LONGEST_LIFE = 60, 0.2, 0.5
_SIDE_BY_SIDE = 5
_POLL_SECONDS = 0.005


def _ddp(rank: Rank) -> Iterator[None]:
    model = DistributedDataParallel(seeded_model(SHAPE).to(rank.device), bucket_cap_mb=0.5)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, foreach=False)
    tokens = seeded_tokens(SHAPE, 4).to(rank.device)
    while True:
        loss = model(tokens).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        yield


def _collectives(rank: Rank) -> Iterator[None]:
    after, before = (rank.index + 1) % rank.size, (rank.index - 1) % rank.size
    for count in itertools.cycle(COUNTS):
        part = torch.zeros(-(-count // rank.size), device=rank.device)
        whole = part.repeat(rank.size)
        dist.all_reduce(whole)
        dist.broadcast(whole, count % rank.size)
        dist.all_gather_into_tensor(whole, part)
        dist.all_to_all_single(torch.empty_like(whole), whole)
        ring = [
            dist.P2POp(dist.isend, part, after),
            dist.P2POp(dist.irecv, torch.empty_like(part), before),
        ]
        for work in dist.batch_isend_irecv(ring):
            work.wait()
        rank.synchronize()
        yield


@dataclass(frozen=True)
class _Plan:
    configuration: Configuration
    work: Callable[[Rank], Iterator[None]]
    world: World
    victim: int
    life: float
    destroys: bool  # Whether a rank that has raised destroys its group before it exits.
    directory: Path

    def __str__(self) -> str:
        return (
            f"{self.work.__name__[1:]}, {self.world.name.lower()}, rank {self.victim} of "
            f"{self.configuration.processes} killed after {self.life:.2f} s"
        )

    def log(self, index: int) -> Path:
        return self.directory / f"rank{index}.log"

    def sign_of_life(self, index: int) -> Path:
        return self.directory / f"rank{index}.runs"


@dataclass
class _Tally:
    kills: int = 0
    hangs: int = 0
    failures: int = 0
    torn_down: int = 0
    seconds: list[float] = field(default_factory=list)


def _draw(configuration: Configuration, seed: int, logs: Path) -> _Plan:
    draw = random.Random(seed)
    processes = draw.choice((2, 3))
    return _Plan(
        replace(configuration, processes=processes, expandable=draw.random() < 1 / 2),
        (_ddp, _collectives)[seed % 2],
        draw.choice((World.EAGER, World.LAZY)),
        draw.randrange(processes),
        draw.uniform(0, _LONGEST_LIFE),
        draw.random() < 1 / 2,
        Path(tempfile.mkdtemp("", f"kill{seed}-", logs)),
    )


def _live(plan: _Plan, table: Tensor, index: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # By default the watchdog sleeps for a minute between seeing an error and ending the process.
    os.environ["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "250"
    os.environ["TORCH_FR_DUMP_TEMP_FILE"] = str(plan.directory / "trace")
    rank = start_rank(index, plan.configuration, table, plan.directory / "store", plan.log(index))
    rank.enter(plan.world)
    try:
        for step, _ in enumerate(plan.work(rank)):
            if step == 0:
                plan.sign_of_life(index).touch()
    except RuntimeError:
        traceback.print_exc()
    if plan.destroys:
        dist.destroy_process_group()


def _until(is_done: Callable[[], bool], seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        yield


class _Job:
    def __init__(self, plan: _Plan, table: Tensor, patience: float, tally: _Tally) -> None:
        self._plan, self._patience, self._tally = plan, patience, tally
        self._ranks = range(plan.configuration.processes)
        self.forks = [Fork(functools.partial(_live, plan, table, rank)) for rank in self._ranks]
        self.steps = self._run()

    def _run(self) -> Iterator[None]:
        """Yields where it would wait, so that one thread, which can fork, serves several jobs."""
        yield from _until(lambda: self._all_run() or self._has_lost_a_rank(), _SECONDS_TO_START)
        yield from _until(self._has_lost_a_rank, self._plan.life)
        if self._has_lost_a_rank() or not self._all_run():
            self._report("did not run", [self._describe(rank) for rank in self._ranks])
            return
        self.forks[self._plan.victim].send(signal.SIGKILL)
        self._tally.kills += 1
        death = time.monotonic()
        yield from _until(lambda: not self._running(), self._patience)
        seconds = time.monotonic() - death
        if late := self._running():
            self._tally.hangs += 1
            for rank in late:
                self.forks[rank].send(SHOW_STACK)
            yield from _until(lambda: False, _SECONDS_FOR_STACKS)
            self._report("HUNG", [self._describe(rank) for rank in late])
            return
        survivors = [rank for rank in self._ranks if rank != self._plan.victim]
        statuses = [self.forks[rank].status() for rank in survivors]
        self._tally.seconds.append(seconds)
        self._tally.torn_down += statuses.count(-signal.SIGABRT)
        silent = [self._describe(rank) for rank in survivors if not self._names_victim(rank)]
        self._report(f"ended after {seconds:.1f} s with {statuses}", silent)

    def _all_run(self) -> bool:
        return all(self._plan.sign_of_life(rank).exists() for rank in self._ranks)

    def _running(self) -> list[int]:
        return [rank for rank in self._ranks if self.forks[rank].status() is None]

    def _has_lost_a_rank(self) -> bool:
        return len(self._running()) < len(self._ranks)

    def _read(self, rank: int) -> str:
        log = self._plan.log(rank)
        return log.read_text(errors="replace") if log.exists() else ""

    def _names_victim(self, rank: int) -> bool:
        """In PyTorch's own message. Under MPS a CUDA error may come first, so the log counts."""
        configuration, log = self._plan.configuration, self._read(rank)
        if not configuration.mps:
            log = re.sub(r"[NR]CCL WARN .*", "", log)
        return configuration.rehearsal or f"rank {self._plan.victim} has died" in log

    def _describe(self, rank: int) -> str:
        return f"rank {rank}, status {self.forks[rank].status()}: {summarize(self._read(rank))}"

    def _report(self, outcome: str, failures: list[str]) -> None:
        self._tally.failures += bool(failures)
        verdict = "FAILED: " if failures else ""
        print(f"{verdict}{self._plan}: {outcome}", *failures, sep="\n  ", flush=True)


def run(configuration: Configuration, seeds: range, patience: float, logs: Path) -> bool:
    # Under MPS a kill would hit the other jobs too.
    most = 1 if configuration.mps or configuration.rehearsal else _SIDE_BY_SIDE
    table, tally, waiting = random_table(), _Tally(), list(seeds)
    jobs: list[_Job] = []
    try:
        while waiting or jobs:
            if waiting and len(jobs) < most:
                jobs.append(
                    _Job(_draw(configuration, waiting.pop(0), logs), table, patience, tally)
                )
            for job in [job for job in jobs if next(job.steps, job) is job]:
                end_all(job.forks)
                jobs.remove(job)
            time.sleep(_POLL_SECONDS)
    finally:
        end_all([fork for job in jobs for fork in job.forks])
    print(f"{tally.kills} kills, {tally.hangs} hangs, {tally.failures} jobs failed")
    if tally.seconds:
        print(
            f"time until all had exited: median {statistics.median(tally.seconds):.1f} s, worst "
            f"{max(tally.seconds):.1f} s; the watchdog ended {tally.torn_down} survivors"
        )
    return tally.failures == 0
