"""The results as progress lines and Markdown tables."""

from collections.abc import Iterator, Mapping, Sequence

from .matrix import KIB, MIB, Job, Placement
from .results import GOAL_SPEEDUP, Comparison, Run, Series, series_of

_MISSING = "-"


def _size(size: int) -> str:
    return f"{size // MIB} M" if size >= MIB else f"{size // KIB} K"


def _time(value: float | None) -> str:
    if value is None:
        return _MISSING
    return f"{value:.0f}" if round(value) >= 100 else f"{value:.3g}"


def _ratio(value: float | None) -> str:
    return _MISSING if value is None else f"{value:.2f}x"


def _times(series: Series, by_size: Mapping[int, float]) -> list[str]:
    return [_time(by_size.get(size)) for size in series.sizes]


def progress(job: Job, run: Run, brief: bool) -> str:
    lines = [f"{job}, {run.label} ({run.seconds:.1f} s): {run.failure or 'ok'}"]
    for series in series_of(Comparison(job, run, [])) if run.microseconds and not brief else ():
        times = " ".join(_times(series, series.ours))
        lines.append(f"  {series.operation} {series.row} {series.type}: {times}")
    return "\n".join(lines)


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    lines.insert(1, "|---" * len(headings) + "|")
    return "\n".join((f"### {title}", "", *lines, ""))


def _name(series: Series) -> list[str]:
    return [series.operation, str(series.ranks), series.type]


def _time_rows(series: Series) -> Iterator[list[str]]:
    sizes = series.sizes
    unnamed = [""] * len(_name(series))
    yield [*_name(series), "PartCCL", *_times(series, series.ours)]
    if series.floor:
        yield [*unnamed, "floor", *_times(series, series.floor)]
    if series.peer:
        yield [*unnamed, "peer", *_times(series, series.peer)]
        yield [*unnamed, "setting", *(series.peer_setting.get(size, _MISSING) for size in sizes)]
        yield [*unnamed, "speed-up", *(_ratio(series.speedups.get(size)) for size in sizes)]


def _brief_time_row(series: Series) -> list[str]:
    shown = (series.ours, series.peer) if series.peer else (series.ours,)
    times = (" ".join(_times(series, by_size)) for by_size in shown)
    return [*_name(series), " / ".join(times)]


def _time_tables(all_series: Sequence[Series], brief: bool) -> Iterator[str]:
    for name in dict.fromkeys(series.row for series in all_series):
        own = [series for series in all_series if series.row == name]
        sizes = [_size(size) for size in own[0].sizes]
        if brief:
            headings = [f"PartCCL / peer at {', '.join(sizes)}"]
            rows = [_brief_time_row(series) for series in own]
        else:
            headings = ["", *sizes]
            rows = [cells for series in own for cells in _time_rows(series)]
        title = f"{name}: microseconds a call"
        yield _table(title, ["Operation", "Ranks", "Type", *headings], rows)


def _verdict(series: Series) -> str:
    if series.mean_speedup is None or series.mean_margin is None:
        return _MISSING
    if series.mean_speedup >= GOAL_SPEEDUP:
        return "met"
    return "floor" if series.mean_margin >= 1 else f"MISSED {series.mean_margin:.2f}"


def _summary_row(series: Series) -> list[str]:
    worst = min(series.speedups, key=series.speedups.__getitem__, default=None)
    return [
        series.row,
        *_name(series),
        _ratio(series.mean_speedup),
        _MISSING if worst is None else f"{_ratio(series.speedups[worst])} at {_size(worst)}",
        _ratio(series.mean_over_floor),
        _MISSING if series.copy_share is None else f"{series.copy_share:.0%}",
        _verdict(series),
    ]


def _standing(series: Series) -> tuple[float, float]:
    """Without a peer, the farthest from the floor is the worst. What has neither comes first."""
    return series.mean_margin or 0, 1 / series.mean_over_floor if series.mean_over_floor else 0


def _least(runs: Sequence[Run], name: str, unit: int = 1) -> str:
    values = [run.summary[name] / unit for run in runs if name in run.summary]
    return f"{min(values):.1f}" if values else _MISSING


def _cost_row(comparison: Comparison) -> list[str]:
    cells = [comparison.job.placement.value, str(comparison.job.ranks)]
    for name, unit in (("init_ms", 1), ("first_call_ms", 1), ("rank_bytes_in_use", MIB)):
        ours, peer = _least([comparison.ours], name, unit), _least(comparison.peers, name, unit)
        cells.append(f"{ours} / {peer}")
    floor = (_least([comparison.ours], name) for name in ("copy_rate", "empty_launch_us"))
    return [*cells, *floor]


def _notes(comparisons: Sequence[Comparison]) -> Iterator[str]:
    on_gpu = [c for c in comparisons if c.job.placement is not Placement.CPU]
    gpus = dict.fromkeys(run.device for c in on_gpu for run in (c.ours, *c.peers) if run.device)
    yield from (f"GPU: {gpu}" for gpu in gpus)
    if len(gpus) > 1:
        yield "- The times are from different GPUs, so the speed-ups mean little."
    for path in dict.fromkeys(c.peers_file for c in comparisons if c.peers_file):
        yield f"- The peer's times are from an earlier run: {path}"
    for comparison in comparisons:
        for run in (comparison.ours, *comparison.peers):
            for line in (run.failure or "").splitlines():
                # The indented ones are the program's own messages.
                if not line.startswith(" "):
                    yield f"- {comparison.job}, {run.label}: {line}"


def markdown(comparisons: Sequence[Comparison], brief: bool) -> str:
    all_series = [series for comparison in comparisons for series in series_of(comparison)]
    costs = _table(
        "Costs: PartCCL / the peer's least",
        [
            "Ranks on",
            "Ranks",
            "Init, ms",
            "First call, ms",
            "MiB a rank",
            "Copy, GB/s",
            "Empty launch, us",
        ],
        [_cost_row(comparison) for comparison in comparisons],
    )
    summary = _table(
        "Speed-ups, worst first",
        [
            "Row",
            "Operation",
            "Ranks",
            "Type",
            "Speed-up",
            "Worst size",
            "Over the floor",
            "Copy share",
            "Goal",
        ],
        [_summary_row(series) for series in sorted(all_series, key=_standing)],
    )
    return "\n".join((*_time_tables(all_series, brief), costs, summary, *_notes(comparisons)))
