"""Tests partccl-info. CMakeLists.txt runs each class where it has what it needs."""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

TOOL = os.environ["INFO_TEST_TOOL"]
TWO_NODES = {"HWLOC_SYNTHETIC": "numa:2 pu:4"}
SANITIZERS = {
    "ASAN_OPTIONS": "verify_asan_link_order=0",
    "TSAN_OPTIONS": f"suppressions='{Path(__file__).resolve().with_name('tsan.supp')}'",
}
GOOD, FAILED, BAD_USAGE, FELL_BACK = range(4)


class InfoTest(unittest.TestCase):
    environment: ClassVar[Mapping[str, str]] = {"PARTCCL_BACKEND": "cpu"}
    launcher: ClassVar[list[str]] = []

    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_tool(
        self, *arguments: str, status: int = GOOD, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        inherited = {name: value for name, value in os.environ.items() if "CCL_" not in name}
        own = {"HOME": str(self.home), **SANITIZERS}
        done = subprocess.run(
            [*self.launcher, TOOL, *arguments],
            env={**inherited, **own, **self.environment, **variables},
            cwd=self.home,
            capture_output=True,
            encoding="utf-8",
            timeout=240,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout[-3000:] + done.stderr)
        return done

    def facts(self, *arguments: str, status: int = GOOD, **variables: str) -> Any:
        return json.loads(self.run_tool("--json", *arguments, status=status, **variables).stdout)

    def cases(self, *arguments: str, status: int = GOOD, **variables: str) -> dict[str, Any]:
        arguments = ("--self-test", "--report", "report.txt", *arguments)
        run = self.facts(*arguments, status=status, **variables)["self_test"]
        return {case["name"]: case for case in run["cases"]}


class WithoutGpu(InfoTest):
    def test_tree_has_the_numa_nodes(self) -> None:
        self.assertEqual(
            self.run_tool(**TWO_NODES, status=GOOD).stdout.splitlines()[:3],
            [
                "Back end cpu: no GPU is used",
                "├─ NUMA node 0: CPUs 0-3",
                "└─ NUMA node 1: CPUs 4-7",
            ],
        )
        self.assertEqual(self.facts()["partitions"], [])

    def test_status_needs_no_back_end(self) -> None:
        self.assertEqual(list(self.facts("--status", PARTCCL_BACKEND="hip")), ["communicators"])
        self.assertRegex(self.run_tool("--status").stdout, "no live communicator|^Communicator ")
        self.run_tool("--status", "--self-test", status=BAD_USAGE)

    def test_settings_show_what_the_library_would_use(self) -> None:
        (self.home / ".nccl.conf").write_text("PARTCCL_ALGO=Staged\nNCCL_MAX_CTAS=4\n")
        variables = {"NCCL_PROTO": "^LL", "NCCL_MAX_NCHANNELS": "9", "NCCL_MIN_CTAS": "many"}
        settings = self.facts(**variables, status=GOOD)["settings"]
        values = {setting["name"]: setting["value"] for setting in settings}
        self.assertEqual(values["PARTCCL_ALGO"], "staged")
        self.assertEqual(values["NCCL_MAX_CTAS"], "4")
        self.assertEqual(values["NCCL_PROTO"], "LL128,Simple")
        self.assertEqual(values["NCCL_GIN_TYPE"], "-1")
        self.assertIsNone(values["NCCL_MIN_CTAS"])
        done = self.run_tool(**variables, status=GOOD)
        self.assertRegex(done.stdout, r"PARTCCL_ALGO +staged  \(default: auto\)\n")
        self.assertIn("ignoring NCCL_MIN_CTAS=many", done.stderr)

    def test_users_log_settings_spoil_neither_the_output_nor_a_file(self) -> None:
        self.assertEqual(self.facts(NCCL_DEBUG="INFO")["backend"], "cpu")
        log = self.home / "log"
        log.write_text("of an earlier run")
        self.cases(
            "--only", "threads/auto", "--max-kib=1", NCCL_DEBUG="INFO", NCCL_DEBUG_FILE="log"
        )
        self.assertEqual(log.read_text(), "of an earlier run")

    def test_any_bytes_stay_text(self) -> None:
        for given, shown in (('é"%s\x1b[0m\n', 'é"%s\\x1b[0m\\x0a'), ("a\udcffb", "a\\xffb")):
            facts = self.facts(ROCR_VISIBLE_DEVICES=given)
            self.assertEqual(facts["runtime_variables"]["ROCR_VISIBLE_DEVICES"], shown)
            self.assertIn(shown, self.run_tool(ROCR_VISIBLE_DEVICES=given).stdout)

    def test_back_end_that_cannot_start_is_an_error(self) -> None:
        hidden = {"PARTCCL_BACKEND": "cuda", "CUDA_VISIBLE_DEVICES": ""}
        error = self.facts(status=FAILED, **hidden)["error"]
        self.run_tool("--self-test", "--report", "report.txt", status=FAILED, **hidden)
        self.assertIn(error, (self.home / "report.txt").read_text())

    def test_command_line(self) -> None:
        self.assertIn("--self-test", self.run_tool("--help").stdout)
        for arguments, complaint in (
            ("--jason", "--help"),
            ("extra", "unexpected argument"),
            ("--ranks 2", "needs --self-test"),
            ("--self-test --ranks 65", "from 2 to 64"),
            ("--self-test --time-limit 1s", "takes a number"),
            ("--self-test --only nothing", "no case matches"),
        ):
            self.assertIn(complaint, self.run_tool(*arguments.split(), status=BAD_USAGE).stderr)
        done = self.run_tool("--self-test", "--report", "missing/report.txt", status=FAILED)
        self.assertIn("cannot write missing/report.txt", done.stderr)
        self.assertEqual(list(self.home.iterdir()), [])

    def test_self_test_passes_and_writes_one_report(self) -> None:
        # The cases do not follow the user's choice of a path.
        (self.home / ".nccl.conf").write_text("PARTCCL_ALGO=staged\nNCCL_GIN_TYPE=0\n")
        output = self.run_tool("--self-test", "--ranks", "3", "--max-kib", "32").stdout
        (path,) = self.home.glob("partccl-report-*.txt")
        report = path.read_text()
        self.assertIn(path.name, output)
        for part in ("NUMA node", "nccl_api", "NCCL_GIN_TYPE", "Init COMPLETE"):
            self.assertIn(part, report)
        for text in (output, report):
            self.assertIn("20 passed, 0 fell back, 0 failed, 4 skipped.", text)
            self.assertRegex(text, r"processes/twoshot +passed +[0-9.]+ +[0-9.]+  twoshot/LL128\n")
            self.assertRegex(text, r"threads/put-proxy +passed .* proxy thread\n")

    def spoiled(self, fault: str, only: str, status: int, *arguments: str) -> dict[str, Any]:
        arguments = ("--only", only, "--max-kib", "1", *arguments)
        faults = os.environ["INFO_TEST_FAULTS"]
        return self.cases(*arguments, status=status, LD_PRELOAD=faults, INFO_TEST_FAULT=fault)

    def test_failures_are_lines_of_the_report(self) -> None:
        for fault, case, detail in (
            ("wrong", "staged", "rank 1, checking 1 KiB: 1 of 256 float32 .* element 7 is"),
            ("overrun", "staged", "rank 1, .* element 256 is 0+, not 0xa5a5a5a5"),
            ("error", "staged", "rank 1, .* ncclAllReduce gave .*invalid argument"),
            ("crash", "staged", r"crashed \(Killed\).* rank 1 was checking 1 KiB"),
            ("short-put", "put", "rank 0, .* element 255 is 0xa5a5a5a5"),
        ):
            cases = self.spoiled(fault, f"*/{case}", FAILED)
            self.assertEqual([result["outcome"] for result in cases.values()], ["failed"] * 2)
            for result in cases.values():
                self.assertRegex(result["detail"], detail)
                self.assertIn(result["detail"], (self.home / "report.txt").read_text())

    def test_hang_ends_only_its_own_case(self) -> None:
        cases = self.spoiled("hang", "processes/@(staged|put)", FAILED, "--time-limit", "4")
        self.assertRegex(cases["processes/staged"]["detail"], "hung for 4 s.* rank 1 was checking")
        self.assertEqual(cases["processes/put"]["outcome"], "passed")

    def test_another_path_is_not_a_pass(self) -> None:
        cases = self.spoiled("other-path", "processes/@(direct|put-proxy)", FELL_BACK)
        self.assertEqual(
            [(case["outcome"], case["detail"]) for case in cases.values()],
            [("fell back", "staged"), ("fell back", "no queues")],
        )


class OnStandInDriver(InfoTest):
    """The real HIP and ROCr. They cannot load a kernel there, so trying to would hang."""

    environment: ClassVar[Mapping[str, str]] = {
        "PARTCCL_BACKEND": "hip",
        "LD_PRELOAD": os.environ.get("INFO_TEST_DRIVER", ""),
        "LD_LIBRARY_PATH": os.environ.get("INFO_TEST_ROCM", ""),
        **TWO_NODES,
    }

    def test_json_of_every_mode(self) -> None:
        for mode, count, units, xgmi_engines in (
            ("SPX", 8, 304, 14),
            ("DPX", 16, 152, 6),
            ("QPX", 32, 76, 2),
            ("CPX", 63, 38, 0),
        ):
            with self.subTest(mode):
                partitions = self.facts(KFD_STAND_IN_MODE=mode.lower())["partitions"]
                self.assertEqual(len(partitions), count)
                self.assertEqual(len({each["bus_id"] for each in partitions}), count)
                self.assertEqual(len({(each["uuid"], each["package"]) for each in partitions}), 8)
                self.assertEqual({each["numa_node"] for each in partitions}, {0, 1})
                for each in partitions:
                    self.assertRegex(each["uuid"], "^GPU-[0-9a-f]{16}$")
                    self.assertEqual((each["mode"], each["compute_units"]), (mode, units))
                    self.assertEqual(each["sdma_engines"]["xgmi"], xgmi_engines)
                    self.assertEqual(len(each["links"]), count - 1)

    def test_tree(self) -> None:
        tree = self.run_tool(KFD_STAND_IN_MODE="qpx", ROCR_VISIBLE_DEVICES="1,2,31").stdout
        expected = [
            "Back end hip: 2 packages, 3 partitions",
            "├─ NUMA node 0: CPUs 0-3",
            "│  └─ package 0: .*MI300X, gfx942, QPX",
            r"│     ├─ device 0: 0000:05:00\.1, GPU-\w+, 76 compute units, /dev/dri/renderD129",
            "│     │  ├─ SDMA engines 0-1: host, 8 queues each",
            "│     │  └─ SDMA engines 2-3: xGMI, 8 queues each",
            r"│     └─ device 1: 0000:05:00\.2, .*",
            "│        ├─ SDMA .*",
            "│        └─ SDMA .*",
            "└─ NUMA node 1: CPUs 4-7",
            "   └─ package 1: .*",
            r"      └─ device 2: 0000:e5:00\.3, .*",
        ]
        self.assertRegex(tree, "^" + "\n".join(expected))


class OnModel(InfoTest):
    environment: ClassVar[Mapping[str, str]] = {
        "KFD_STAND_IN_MODE": "cpx",
        "ROCR_VISIBLE_DEVICES": "0,1,8",
    }
    launcher: ClassVar[list[str]] = [os.environ.get("INFO_TEST_ON_MODEL", "")]

    def test_every_case_passes(self) -> None:
        cases = self.cases("--max-kib", "32")
        self.assertEqual({case["outcome"] for case in cases.values()}, {"passed"})
        self.assertIn("engines; SDMA queues", cases["processes/engines"]["detail"])
        self.assertIn("100% rung by a helper", cases["threads/put-proxy"]["detail"])

    def test_lack_of_queues_is_a_fallback(self) -> None:
        arguments = ("--only", "threads/@(engines|put-sdma)", "--max-kib", "1")
        for case in self.cases(*arguments, status=FELL_BACK, KFD_STAND_IN_REFUSE="3").values():
            self.assertEqual(case["outcome"], "fell back")
            self.assertRegex(case["detail"], "mapped memory, as rank . has no SDMA queues")


if __name__ == "__main__":
    unittest.main()
