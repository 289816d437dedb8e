"""The results as a JSON file, and back."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .matrix import ROWS, Job, Placement, Point
from .results import Comparison, Run, series_of


def _job_as_json(comparison: Comparison) -> dict[str, object]:
    job = comparison.job
    return {
        "placement": job.placement.value,
        "ranks": job.ranks,
        "rows": [row.name for row in job.rows],
        "operations": job.operations,
        "types": job.types,
        "largest_size": job.largest_size,
        "peers_file": comparison.peers_file,
    }


def _run_as_json(job: Job, run: Run) -> dict[str, object]:
    return {
        "placement": job.placement.value,
        "ranks": job.ranks,
        "label": run.label,
        "failure": run.failure,
        "seconds": run.seconds,
        "device": run.device,
        "summary": run.summary,
        "times": [
            {**point._asdict(), "time_us": time, "least_bytes": run.least_bytes[point]}
            for point, time in run.microseconds.items()
        ],
    }


def as_json(comparisons: Sequence[Comparison]) -> str:
    document = {
        "series": [dataclasses.asdict(series) for c in comparisons for series in series_of(c)],
        "jobs": [_job_as_json(comparison) for comparison in comparisons],
        "runs": [_run_as_json(c.job, run) for c in comparisons for run in (c.ours, *c.peers)],
    }
    return json.dumps(document, indent=1) + "\n"


def _run_from_json(saved: dict[str, Any]) -> Run:
    run = Run(saved["label"], saved["failure"], saved["seconds"], saved["device"])
    run.summary = saved["summary"]
    for entry in saved["times"]:
        point = Point(*(entry[name] for name in Point._fields))
        run.microseconds[point] = entry["time_us"]
        run.least_bytes[point] = entry["least_bytes"]
    return run


def _comparison_from_json(saved: dict[str, Any], all_runs: list[dict[str, Any]]) -> Comparison:
    job = Job(
        Placement(saved["placement"]),
        saved["ranks"],
        tuple(ROWS[name] for name in saved["rows"]),
        tuple(saved["operations"]),
        tuple(saved["types"]),
        saved["largest_size"],
    )
    ours, *peers = (
        _run_from_json(run)
        for run in all_runs
        if (run["placement"], run["ranks"]) == (saved["placement"], job.ranks)
    )
    return Comparison(job, ours, peers, saved["peers_file"])


@dataclasses.dataclass(frozen=True)
class SavedResults:
    path: Path
    comparisons: Sequence[Comparison]

    @classmethod
    def read(cls, path: Path) -> "SavedResults":
        """Raises OSError, or ValueError if the file is not one that --json wrote."""
        try:
            document = json.loads(path.read_text(encoding="utf-8"))
            jobs, runs = document["jobs"], document["runs"]
            return cls(path, [_comparison_from_json(job, runs) for job in jobs])
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a file that --json wrote") from error

    def peers_of(self, job: Job) -> Sequence[Run]:
        for saved in self.comparisons:
            if (saved.job.placement, saved.job.ranks) == (job.placement, job.ranks):
                return saved.peers
        return []

    def beside(self, job: Job, ours: Run) -> Comparison:
        return Comparison(job, ours, self.peers_of(job), str(self.path))
