"""What the launches found, and the figures that follow from it."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .matrix import Job, Placement, Point, Row

GOAL_SPEEDUP = 2
GOAL_OVER_FLOOR = 1.1


@dataclass
class Run:
    """One library and setting on one job. One that failed keeps the right results that it had."""

    label: str
    failure: str | None = None
    seconds: float = 0
    device: str | None = None
    microseconds: dict[Point, float] = field(default_factory=dict)
    least_bytes: dict[Point, float] = field(default_factory=dict)
    # The "floor" and "summary" of the perf test's JSON, without what it did not measure.
    summary: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    job: Job
    ours: Run
    peers: Sequence[Run]
    peers_file: str | None = None  # if the peers ran at another time


@dataclass(frozen=True)
class Series:
    """One operation, row, number of ranks and type.

    The mappings are by size, and times in microseconds a call. A mean needs every size.
    """

    operation: str
    row: str
    ranks: int
    type: str
    sizes: Sequence[int]
    ours: Mapping[int, float]
    peer: Mapping[int, float]
    peer_setting: Mapping[int, str]
    floor: Mapping[int, float]
    speedups: Mapping[int, float]
    margins: Mapping[int, float]  # the goal's time over ours
    mean_speedup: float | None
    mean_margin: float | None
    mean_over_floor: float | None
    copy_share: float | None  # at the largest size


def _copy_time(run: Run, point: Point) -> float | None:
    if "copy_rate" not in run.summary or point not in run.least_bytes:
        return None
    return run.least_bytes[point] / (run.summary["copy_rate"] * 1e3)


def _goal(peer: float, floor: float | None) -> float:
    goal = peer / GOAL_SPEEDUP
    return floor * GOAL_OVER_FLOOR if floor and goal < floor else goal


def _mean(ratios: Mapping[int, float], sizes: Sequence[int]) -> float | None:
    return statistics.geometric_mean(ratios.values()) if len(ratios) == len(sizes) else None


def _series(comparison: Comparison, operation: str, row: Row, type_name: str) -> Series:
    job, own_run = comparison.job, comparison.ours
    ours: dict[int, float] = {}
    peer: dict[int, float] = {}
    peer_setting: dict[int, str] = {}
    floor: dict[int, float] = {}
    points = job.points(operation, row, type_name)
    launch = own_run.summary.get("empty_launch_us", 0) / row.calls_per_group
    for point in points:
        if point in own_run.microseconds:
            ours[point.size] = own_run.microseconds[point]
            if copy_time := _copy_time(own_run, point):
                floor[point.size] = launch + copy_time
        times = [
            (run.microseconds[point], run.label)
            for run in comparison.peers
            if point in run.microseconds
        ]
        if times:
            peer[point.size], peer_setting[point.size] = min(times)
    sizes = job.sizes(row)
    speedups = {size: peer[size] / ours[size] for size in ours if size in peer}
    margins = {size: _goal(peer[size], floor.get(size)) / ours[size] for size in speedups}
    last_copy_time = _copy_time(own_run, points[-1])
    return Series(
        operation=operation,
        row=row.name,
        ranks=job.ranks,
        type=type_name,
        sizes=sizes,
        ours=ours,
        peer=peer,
        peer_setting=peer_setting,
        floor=floor,
        speedups=speedups,
        margins=margins,
        mean_speedup=_mean(speedups, sizes),
        mean_margin=_mean(margins, sizes),
        mean_over_floor=_mean({size: ours[size] / floor[size] for size in floor}, sizes),
        copy_share=last_copy_time / ours[sizes[-1]] if last_copy_time else None,
    )


def series_of(comparison: Comparison) -> list[Series]:
    job = comparison.job
    return [
        _series(comparison, operation, row, type_name)
        for row in job.rows
        for operation in job.operations
        for type_name in job.types
    ]


def is_sound(comparison: Comparison) -> bool:
    """Whether PartCCL ran without fault, and the peer has a time for all that it was given."""
    if comparison.ours.failure:
        return False
    if not comparison.peers or comparison.job.placement is Placement.CPU:
        return not any(run.failure for run in comparison.peers)
    return all(series.mean_speedup is not None for series in series_of(comparison))
