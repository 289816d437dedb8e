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
            (f"--no-peer --build {self.scratch}", "build first"),
        ):
            with self.subTest(flags):
                self.assertIn(reason, self.compare(flags, status=2).stderr)


class CpuRow(CompareTest):
    FLAGS = f"--build {BUILD} --rows cpu --max-bytes 1K --timeout 60"

    def test_beside_mpi(self) -> None:
        self.assertRegex(self.compare(self.FLAGS).stdout, r"\| cpu \| 2 \| float \| [0-9.]+x \|")
        in_mpi, not_in_mpi = self.series()
        self.assertEqual(in_mpi["peer_setting"], {"1024": "MPI"})
        self.assertEqual((list(not_in_mpi["ours"]), not_in_mpi["peer"]), (["1024"], {}))

    def test_wrong_results_get_no_time(self) -> None:
        settings = f"--setting LD_PRELOAD={FAULTS} --setting PERF_TEST_FAULT=last-bit"
        done = self.compare(f"{self.FLAGS} --types float {settings}", status=1)
        self.assertIn("gave wrong results: float at 1024 B", done.stdout)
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
        for name in ("all_reduce_perf", "mpirun", "nvidia-cuda-mps-control"):
            (self.scratch / "bin" / name).symlink_to(HERE / "stand_in.py")
        (self.scratch / "lib" / "libnccl.so.2").write_text("ours")
        (self.scratch / "peer.so").write_text("peer")

    def compare_on_gpu(self, flags: str, status: int = 0, **environment: str) -> str:
        flags += f" --build {self.scratch} --peer {self.scratch}/peer.so"
        flags += " --ranks 8 --types float --max-bytes 4K"
        environment["PATH"] = f"{self.scratch}/bin:{os.environ['PATH']}"
        environment["STAND_IN_LOG"] = str(self.scratch / "mps.log")
        return self.compare(flags, status, **environment).stdout

    def test_the_peer_counts_at_its_best_for_each_size(self) -> None:
        text = self.compare_on_gpu("--rows green,turns")
        self.assertIn("| setting | max | fixed |", text)
        self.assertIn("| green | 8 | float | 4.00x | 2.00x at 1 K | 50.0% at 4 K |", text)
        self.assertIn("| turns | 8 | float | 2.00x |", text)
        self.assertIn("| green | 8 | 7.0 / 7.0 | - / - | 3.0 / 3.0 | 32.8 |", text)
        self.assertIn("- green, 8 ranks, default: hung", text)

    def test_the_mps_daemon_is_replaced_after_a_hang_and_quits(self) -> None:
        self.compare_on_gpu("--rows mps-registered,mps-plain")
        self.assertEqual((self.scratch / "mps.log").read_text().split(), ["start", "quit"] * 2)
        self.assertEqual([round(series["mean_speedup"], 6) for series in self.series()], [4, 4])

    def test_a_launch_that_never_ends_is_stopped(self) -> None:
        flags = "--rows green --peer-settings default --timeout 1"
        text = self.compare_on_gpu(flags, status=1, STAND_IN_SLEEP="100")
        self.assertIn("default: was stopped after 6 s", text)


if __name__ == "__main__":
    unittest.main()
