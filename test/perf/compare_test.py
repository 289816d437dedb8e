"""tools/compare: its CPU row for real, and its GPU rows over stand_in.py."""

import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any

from support import BUILD, FAULTS, UNDER_MPI, ToolTest

HERE = Path(__file__).resolve().parent
COMPARE = HERE.parents[1] / "tools" / "compare"


class CompareTest(ToolTest):
    def compare(
        self, flags: str, status: int = 0, **environment: str
    ) -> subprocess.CompletedProcess[str]:
        command = [str(COMPARE), "--json", str(self.scratch / "results.json"), *flags.split()]
        return self.run_tool(command, status, UNDER_MPI | environment)

    def series(self) -> Any:
        return json.loads((self.scratch / "results.json").read_text())["series"]


class CommandLine(CompareTest):
    def test_bad_values_are_refused_with_a_reason(self) -> None:
        for flags, reason in (
            ("", "need --peer or --no-peer"),
            ("--peer /no/such/file", "is not a file"),
            ("--rows blue", "'blue' is not one of green"),
            ("--ranks 2,0", "'0' is not a positive number"),
            ("--max-bytes 100", "the sizes start at 1K"),
            ("--setting X", "is not NAME=VALUE"),
            ("--operations gossip", "'gossip' is not one of all_reduce"),
            ("--show /no/such/file", "No such file"),
            (f"--peer-results {COMPARE}", "is not a file that --json wrote"),
            (f"--no-peer --build {self.scratch}", "build first"),
        ):
            with self.subTest(flags):
                self.assertIn(reason, self.compare(flags, status=2).stderr)


class CpuRow(CompareTest):
    FLAGS = f"--build {BUILD} --rows cpu --max-bytes 1K --timeout 60"

    def test_beside_mpi(self) -> None:
        text = self.compare(f"{self.FLAGS} --quick").stdout
        self.assertRegex(text, r"\| cpu \| all_reduce \| 2 \| float \| [0-9.]+x \|")
        in_mpi, not_in_mpi = self.series()
        self.assertEqual(in_mpi["peer_setting"], {"1024": "MPI"})
        self.assertEqual((list(not_in_mpi["ours"]), not_in_mpi["peer"]), (["1024"], {}))

    def test_wrong_results_get_no_time(self) -> None:
        settings = f"--setting LD_PRELOAD={FAULTS} --setting PERF_TEST_FAULT=last-bit"
        done = self.compare(f"{self.FLAGS} --types float {settings}", status=1)
        self.assertIn("gave wrong results: all_reduce of float at 1024 B", done.stdout)
        self.assertEqual(self.series()[0]["ours"], {})

    def test_another_library_is_noticed(self) -> None:
        copy = shutil.copy(BUILD / "lib" / "libnccl.so.2", self.scratch.resolve())
        flags = f"{self.FLAGS} --types float --setting LD_LIBRARY_PATH={self.scratch}"
        self.assertIn(f"loaded {copy} instead of", self.compare(flags, status=1).stdout)


class GpuRows(CompareTest):
    def setUp(self) -> None:
        super().setUp()
        for directory in ("bin", "lib"):
            (self.scratch / directory).mkdir()
        for name in ("all_reduce_perf", "mpirun", "partccl-run"):
            (self.scratch / "bin" / name).symlink_to(HERE / "stand_in.py")
        (self.scratch / "lib" / "libnccl.so.2").write_text("ours")
        (self.scratch / "peer.so").write_text("peer")

    def compare_on_gpu(self, flags: str, status: int = 0, **environment: str) -> str:
        if "--peer-results" not in flags:
            flags += f" --peer {self.scratch}/peer.so"
        flags += f" --build {self.scratch} --ranks 8 --types float --max-bytes 4K"
        environment["PATH"] = f"{self.scratch}/bin:{os.environ['PATH']}"
        return self.compare(flags, status, **environment).stdout

    def test_the_peer_counts_at_its_best_for_each_size(self) -> None:
        text = self.compare_on_gpu("--rows green,turns")
        self.assertIn("| setting | max | fixed |", text)
        self.assertIn("| all_reduce | 8 | float | 4.00x | 2.00x at 1 K | 2.00x | 50% | met |", text)
        self.assertIn("| turns | all_reduce | 8 | float | 2.00x |", text)
        self.assertIn("| green | 8 | 7.0 / 7.0 | - / - | 3.0 / 3.0 | 32.8 |", text)
        self.assertIn("- green, 8 ranks, default: hung", text)

    def test_the_mps_rows(self) -> None:
        self.compare_on_gpu("--rows mps-registered,mps-plain")
        self.assertEqual([round(series["mean_speedup"], 6) for series in self.series()], [4, 4])

    def test_the_goal_gives_way_to_the_floor_and_the_worst_comes_first(self) -> None:
        flags = "--rows green --operations all_reduce,gather,scatter --peer-settings max,fixed"
        self.assertRegex(
            self.compare_on_gpu(flags),
            r"scatter .* MISSED 0.40 \|\n.* gather .* MISSED 0.80 \|\n.* all_reduce .* met \|",
        )
        # At 1 KiB half the peer's time is 1 us, and the floor is now 2.5 us.
        self.assertRegex(self.compare_on_gpu(flags, STAND_IN_LAUNCH="2"), r"gather .* floor \|")
        gather = self.series()[1]
        self.assertEqual(gather["floor"], {"1024": 2.5, "4096": 4})
        self.assertEqual(gather["margins"], {"1024": 1.1, "4096": 1.6})

    def test_a_group_shares_one_launch(self) -> None:
        self.compare_on_gpu("--rows mps-groups --peer-settings max", STAND_IN_LAUNCH="50")
        self.assertEqual([series["floor"] for series in self.series()], [{"1024": 1}])

    def test_an_operation_that_hangs_costs_no_other(self) -> None:
        flags = "--rows mps-registered,mps-plain --operations reduce,gather,scatter"
        text = self.compare_on_gpu(f"{flags} --peer-settings max", 1, STAND_IN_HANG="gather")
        self.assertIn("PartCCL: gather: hung", text)
        self.assertEqual([len(series["ours"]) for series in self.series()], [2, 0, 2] * 2)

    def test_saved_results(self) -> None:
        text = self.compare_on_gpu("--rows green --operations all --peer-settings max,fixed")
        saved = (self.scratch / "results.json").rename(self.scratch / "saved.json")
        self.assertEqual(self.compare(f"--show {saved}").stdout, text)
        text = self.compare_on_gpu(
            f"--rows green --operations gather --peer-results {saved} --brief"
        )
        self.assertIn("| gather | 8 | float | 2.5 10 / 2 32 |", text)
        self.assertIn(f"from an earlier run: {saved}", text)

    def test_a_launch_that_never_ends_is_stopped(self) -> None:
        flags = "--rows green --peer-settings default --timeout 1"
        text = self.compare_on_gpu(flags, status=1, STAND_IN_SLEEP="100")
        self.assertIn("default: was stopped after 6 s", text)


if __name__ == "__main__":
    unittest.main()
