"""One set of ranks, and the watchdog over them."""

import functools
import itertools
import multiprocessing
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from partccl_torch.forks import Fork, end_all
from torch import Tensor

from .catalogue import Check
from .rank import Configuration
from .worker import SHOW_STACK, Reply, serve

_POLL_SECONDS = 0.002
_SECONDS_AFTER_A_FAILURE = 0.5
_SECONDS_FOR_STACKS = 0.2
_FRAMES_SHOWN = 6
_LOG_LINES_SHOWN = 3
_NO_MESSAGE = re.compile(r"$|\s|==|frame #|Extension modules|.*most recent call first|.*CCL WARN")


@dataclass
class Outcome:
    """A team that is broken can run nothing more."""

    failures: dict[str, list[int]] = field(default_factory=dict)  # With the ranks that had each.
    remarks: list[str] = field(default_factory=list)
    is_broken: bool = False

    def add(self, rank: int, failures: list[str]) -> None:
        for failure in dict.fromkeys(failures):
            self.failures.setdefault(failure, []).append(rank)


class Team:
    def __init__(self, configuration: Configuration, table: Tensor, directory: Path) -> None:
        self._ranks = range(configuration.processes)
        self._logs = [directory / f"rank{rank}.log" for rank in self._ranks]
        self._read = [0 for _ in self._ranks]
        self._pipes, self._forks = [], []
        for rank, log in enumerate(self._logs):
            log.touch()
            ours, theirs = multiprocessing.Pipe()
            main = functools.partial(
                serve, rank, configuration, table, directory / "store", log, theirs
            )
            # Both ends stay open here, so that a dead rank shows only in its status.
            self._pipes.append((ours, theirs))
            self._forks.append(Fork(main))

    def run(self, check: Check, seconds: float) -> Outcome:
        replies: dict[int, Reply] = {}

        def is_done(rank: int) -> bool:
            if self._pipes[rank][0].poll():
                replies[rank] = self._pipes[rank][0].recv()
            return rank in replies

        self._send(check)
        late = self._await(is_done, seconds, lambda: any(each.raised for each in replies.values()))
        outcome = Outcome(is_broken=bool(late) or any(each.raised for each in replies.values()))
        self._add_logs(outcome, late, check.may_warn and not outcome.is_broken)
        for rank, reply in sorted(replies.items()):
            outcome.add(rank, reply.failures)
        outcome.remarks = replies[0].remarks if 0 in replies else []
        return outcome

    def finish(self, seconds: float) -> Outcome:
        self._send(None)
        late = self._await(lambda rank: self._forks[rank].status() == 0, seconds, lambda: False)
        outcome = Outcome()
        self._add_logs(outcome, late, may_warn=False)
        return outcome

    def end(self) -> None:
        end_all(self._forks)

    def _send(self, check: Check | None) -> None:
        for pipe, _ in self._pipes:
            pipe.send(check)

    def _await(
        self, is_done: Callable[[int], bool], seconds: float, has_raised: Callable[[], bool]
    ) -> list[int]:
        """Returns the ranks that did not get done."""
        deadline, late = time.monotonic() + seconds, list(self._ranks)
        while (
            late := [rank for rank in late if not is_done(rank)]
        ) and time.monotonic() < deadline:
            if has_raised() or any(fork.status() for fork in self._forks):
                deadline = min(deadline, time.monotonic() + _SECONDS_AFTER_A_FAILURE)
            time.sleep(_POLL_SECONDS)
        return late

    def _add_logs(self, outcome: Outcome, late: list[int], may_warn: bool) -> None:
        for rank in late:
            self._forks[rank].send(SHOW_STACK)
        if late:
            time.sleep(_SECONDS_FOR_STACKS)
        logs = [self._read_news(rank) for rank in self._ranks]
        # The library's warnings come first, as they name causes.
        for rank, log in enumerate([] if may_warn else logs):
            outcome.add(rank, re.findall(r"[NR]CCL WARN .*", log)[:1])
        for rank in late:
            status = self._forks[rank].status()
            state = "is not done" if status is None else f"ended with status {status}"
            outcome.add(rank, [f"{state}: {summarize(logs[rank])}"])

    def _read_news(self, rank: int) -> str:
        news = self._logs[rank].read_bytes()[self._read[rank] :]
        self._read[rank] += len(news)
        return news.decode(errors="replace")


def summarize(log: str) -> str:
    """The awaited result, the Python stack up to the check, and the last messages."""
    frames = re.findall(r'^  File "(?:.*/)?(.*)", line (\d+) in (.*)', log, re.MULTILINE)
    inner = itertools.takewhile(lambda frame: frame[0] != "forks.py", frames)
    places = [f"{file}:{line} {name}" for file, line, name in inner if name != "wrapper"]
    lines = [line for line in log.splitlines() if not _NO_MESSAGE.match(line)]
    waits = [line for line in lines if line.startswith("waiting for")]
    messages = [line[-200:] for line in lines if line not in waits][-_LOG_LINES_SHOWN:]
    return "; ".join(filter(None, [*waits[-1:], " < ".join(places[:_FRAMES_SHOWN]), *messages]))
