"""What the launches found, and the figures that follow from it."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .matrix import Job, Placement, Row


class Point(NamedTuple):
    buffers: str
    type: str
    size: int


@dataclass
class Run:
    """One launch. One that failed keeps the right results that it had by then."""

    label: str
    failure: str | None = None
    seconds: float = 0
    device: str | None = None
    microseconds: dict[Point, float] = field(default_factory=dict)
    # The "summary" of all_reduce_perf's JSON, without what it did not measure.
    summary: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    job: Job
    ours: Run
    peers: Sequence[Run]


@dataclass(frozen=True)
class Series:
    """One row, number of ranks and type. The mappings are by size, and times in microseconds."""

    row: str
    ranks: int
    type: str
    sizes: Sequence[int]
    ours: Mapping[int, float]
    peer: Mapping[int, float]
    peer_setting: Mapping[int, str]
    speedups: Mapping[int, float]
    mean_speedup: float | None  # only if every size has one
    copy_share: float | None  # at the largest size


def _copy_share(comparison: Comparison, ours: Mapping[int, float]) -> float | None:
    job = comparison.job
    size = job.sizes[-1]
    gigabytes_per_second = comparison.ours.summary.get("copy_rate")
    if gigabytes_per_second is None or size not in ours:
        return None
    floor_microseconds = 2 * job.ranks * size / (gigabytes_per_second * 1e3)
    return floor_microseconds / ours[size]


def _series(comparison: Comparison, row: Row, type_name: str) -> Series:
    job = comparison.job
    ours: dict[int, float] = {}
    peer: dict[int, float] = {}
    peer_setting: dict[int, str] = {}
    for size in job.sizes:
        point = Point(row.buffers, type_name, size)
        if point in comparison.ours.microseconds:
            ours[size] = comparison.ours.microseconds[point]
        times = [
            (run.microseconds[point], run.label)
            for run in comparison.peers
            if point in run.microseconds
        ]
        if times:
            peer[size], peer_setting[size] = min(times)
    speedups = {size: peer[size] / ours[size] for size in ours if size in peer}
    is_complete = len(speedups) == len(job.sizes)
    return Series(
        row=row.name,
        ranks=job.ranks,
        type=type_name,
        sizes=job.sizes,
        ours=ours,
        peer=peer,
        peer_setting=peer_setting,
        speedups=speedups,
        mean_speedup=statistics.geometric_mean(speedups.values()) if is_complete else None,
        copy_share=_copy_share(comparison, ours),
    )


def series_of(comparison: Comparison) -> list[Series]:
    job = comparison.job
    return [_series(comparison, row, type_name) for row in job.rows for type_name in job.types]


def is_sound(comparison: Comparison) -> bool:
    """Whether PartCCL ran without fault, and the peer has a time for all that it was given."""
    if comparison.ours.failure:
        return False
    if not comparison.peers or comparison.job.placement is Placement.CPU:
        return not any(run.failure for run in comparison.peers)
    return all(series.mean_speedup is not None for series in series_of(comparison))
