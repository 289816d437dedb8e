"""The results as progress lines, Markdown tables and JSON."""

import dataclasses
import json
from collections.abc import Iterator, Sequence

from .matrix import KIB, MIB, Job, Placement
from .results import Comparison, Point, Run, Series, series_of

_MISSING = "-"


def _size(size: int) -> str:
    return f"{size // MIB} M" if size >= MIB else f"{size // KIB} K"


def _time(value: float | None) -> str:
    if value is None:
        return _MISSING
    return f"{value:.0f}" if round(value) >= 100 else f"{value:.3g}"


def _ratio(value: float | None) -> str:
    return _MISSING if value is None else f"{value:.2f}x"


def progress(job: Job, run: Run) -> str:
    lines = [f"{job}, {run.label} ({run.seconds:.1f} s): {run.failure or 'ok'}"]
    for row in job.rows if run.microseconds else ():
        for type_name in job.types:
            times = (run.microseconds.get(Point(row.buffers, type_name, s)) for s in job.sizes)
            lines.append(f"  {row.name} {type_name}: {' '.join(map(_time, times))}")
    return "\n".join(lines)


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    lines.insert(1, "|---" * len(headings) + "|")
    return "\n".join((f"### {title}", "", *lines, ""))


def _time_rows(series: Series) -> Iterator[list[str]]:
    sizes = series.sizes
    ours = (_time(series.ours.get(size)) for size in sizes)
    yield [str(series.ranks), series.type, "PartCCL", *ours]
    if series.peer:
        yield ["", "", "peer", *(_time(series.peer.get(size)) for size in sizes)]
        yield ["", "", "setting", *(series.peer_setting.get(size, _MISSING) for size in sizes)]
        yield ["", "", "speed-up", *(_ratio(series.speedups.get(size)) for size in sizes)]


def _time_tables(all_series: Sequence[Series]) -> Iterator[str]:
    for name in dict.fromkeys(series.row for series in all_series):
        own = [series for series in all_series if series.row == name]
        headings = ["Ranks", "Type", "", *map(_size, own[0].sizes)]
        rows = [cells for series in own for cells in _time_rows(series)]
        yield _table(f"{name}: microseconds a call", headings, rows)


def _summary_row(series: Series) -> list[str]:
    worst = min(series.speedups, key=series.speedups.__getitem__, default=None)
    share = series.copy_share
    return [
        series.row,
        str(series.ranks),
        series.type,
        _ratio(series.mean_speedup),
        _MISSING if worst is None else f"{_ratio(series.speedups[worst])} at {_size(worst)}",
        _MISSING if share is None else f"{share:.1%} at {_size(series.sizes[-1])}",
    ]


def _least(runs: Sequence[Run], name: str, unit: int = 1) -> str:
    values = [run.summary[name] / unit for run in runs if name in run.summary]
    return f"{min(values):.1f}" if values else _MISSING


def _cost_row(comparison: Comparison) -> list[str]:
    cells = [comparison.job.placement.value, str(comparison.job.ranks)]
    for name, unit in (("init_ms", 1), ("first_call_ms", 1), ("rank_bytes_in_use", MIB)):
        ours, peer = _least([comparison.ours], name, unit), _least(comparison.peers, name, unit)
        cells.append(f"{ours} / {peer}")
    return [*cells, _least([comparison.ours], "copy_rate")]


def _notes(comparisons: Sequence[Comparison]) -> Iterator[str]:
    gpus = {c.ours.device for c in comparisons if c.job.placement is not Placement.CPU}
    yield from (f"GPU: {gpu}" for gpu in gpus if gpu)
    for comparison in comparisons:
        for run in (comparison.ours, *comparison.peers):
            if run.failure:
                yield f"- {comparison.job}, {run.label}: {run.failure.splitlines()[0]}"


def markdown(comparisons: Sequence[Comparison]) -> str:
    all_series = [series for comparison in comparisons for series in series_of(comparison)]
    costs = _table(
        "Costs: PartCCL / the peer's least",
        ["Ranks on", "Ranks", "Init, ms", "First call, ms", "MiB a rank", "Copy rate, GB/s"],
        [_cost_row(comparison) for comparison in comparisons],
    )
    summary = _table(
        "Speed-ups",
        ["Row", "Ranks", "Type", "Geometric mean", "Worst size", "Share of the copy rate"],
        [_summary_row(series) for series in all_series],
    )
    return "\n".join((*_time_tables(all_series), costs, summary, *_notes(comparisons)))


def _run_as_json(job: Job, run: Run) -> dict[str, object]:
    return {
        "placement": job.placement.value,
        "ranks": job.ranks,
        "label": run.label,
        "failure": run.failure,
        "seconds": run.seconds,
        "device": run.device,
        "summary": run.summary,
        "times": [{**point._asdict(), "time_us": time} for point, time in run.microseconds.items()],
    }


def as_json(comparisons: Sequence[Comparison]) -> str:
    document = {
        "series": [dataclasses.asdict(series) for c in comparisons for series in series_of(c)],
        "runs": [_run_as_json(c.job, run) for c in comparisons for run in (c.ours, *c.peers)],
    }
    return json.dumps(document, indent=1) + "\n"
