"""What the tests of the perf programs and tools/compare share."""

import os
import subprocess
import tempfile
import unittest
from collections.abc import Mapping, Sequence
from pathlib import Path

BUILD = Path(os.environ["PERF_TEST_BUILD"])
FAULTS = BUILD / "lib" / "libperf_test_faults.so"

_ENVIRONMENT = {
    "PARTCCL_BACKEND": "cpu",
    "NCCL_SOCKET_IFNAME": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "HWLOC_COMPONENTS": "-gl,-opencl",
    "ASAN_OPTIONS": "verify_asan_link_order=0",
}
# Open MPI leaks, and synchronises in ways that a sanitizer cannot see.
UNDER_MPI = {"LSAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "report_bugs=0"}


class ToolTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_tool(
        self, command: Sequence[str | Path], status: int, environment: Mapping[str, str]
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command,
            env={**os.environ, **_ENVIRONMENT, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done
