"""Tests partccl-run, with stand-ins for the library and for MPS's control program."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

OWN_FAILURE, CANNOT_RUN, NOT_FOUND = 125, 126, 127
PATIENCE_SECONDS = 30
BOTH_MODES: tuple[list[str], ...] = ([], ["--mps"])
WAITS = ["sh", "-c", "echo $$; exec sleep 100"]
REPORTS_SIGNALS = """
import os, signal
numbers = {signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print(os.getpid(), flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGTERM:
    print(signal.Signals(number).name, flush=True)
raise SystemExit(7)
"""


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def next_line(process: subprocess.Popen[str]) -> str:
    assert process.stdout
    return str(process.stdout.readline().strip())


class RunTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.temporary = self.scratch / "tmp"
        self.temporary.mkdir()
        self.log = self.scratch / "mps.log"
        self.environment = {
            "PATH": f"{Path(__file__).resolve().parent}:{os.environ['PATH']}",
            "TMPDIR": str(self.temporary),
            "STAND_IN_LOG": str(self.log),
            "PARTCCL_BACKEND": "cpu",
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }
        self.install("prefix")

    def install(self, name: str) -> None:
        prefix = self.scratch / name
        (prefix / "bin").mkdir(parents=True)
        (prefix / "lib").mkdir()
        self.tool = Path(shutil.copy(os.environ["RUN_TEST_TOOL"], prefix / "bin"))
        self.nccl, self.rccl = self.library(f"{name}/lib/libnccl.so.2"), prefix / "lib/librccl.so.1"
        shutil.copy(self.nccl, self.rccl)

    def library(self, name: str) -> Path:
        return Path(shutil.copy(os.environ["RUN_TEST_LIBRARY"], self.scratch / name))

    def run_tool(
        self, arguments: list[str], status: int = 0, stdin: str = "", **variables: str
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [self.tool, *arguments],
            env={**self.environment, **variables},
            cwd=self.scratch,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def start(self, command: list[str | Path]) -> subprocess.Popen[str]:
        process = self.enterContext(
            subprocess.Popen(
                command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        self.addCleanup(process.kill)
        return process

    def variables_of_command(self, *options: str, **variables: str) -> dict[str, str]:
        output = self.run_tool([*options, "--", "env"], 0, "", **variables).stdout
        return dict(line.split("=", 1) for line in output.splitlines())

    def expect_loaded(self, library: Path, *options: str, **variables: str) -> None:
        done = self.run_tool(
            [*options, "sh", "-c", "cd /; cat /proc/self/maps"], 0, "", **variables
        )
        self.assertIn(f" {library}\n", done.stdout)
        self.assertEqual(done.stderr, "")

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def daemon_processes(self) -> list[int]:
        pids = self.log.with_suffix(".log.pids").read_text().split()
        self.assertTrue(pids)
        return [int(pid) for pid in pids]

    def expect_nothing_left(self) -> None:
        self.assertEqual(list(filter(is_running, self.daemon_processes())), [])
        self.assertEqual(list(self.temporary.iterdir()), [])


class Library(RunTest):
    def test_the_library_beside_the_tool_is_loaded_also_through_a_link(self) -> None:
        self.expect_loaded(self.nccl)
        (self.scratch / "link").symlink_to(self.tool)
        self.tool = self.scratch / "link"
        self.expect_loaded(self.nccl)

    def test_the_back_end_or_the_option_chooses_the_library(self) -> None:
        self.expect_loaded(self.rccl, PARTCCL_BACKEND="hip")
        self.expect_loaded(self.nccl, PARTCCL_BACKEND="cuda")
        self.expect_loaded(self.rccl, "--library", "rccl")
        self.expect_loaded(self.nccl, "--library", "nccl", PARTCCL_BACKEND="hip")
        self.expect_loaded(self.library("peer.so"), "--library", "peer.so")

    def test_a_missing_library_is_an_error(self) -> None:
        for path in ("absent.so", "tmp", ""):
            done = self.run_tool(["--library", path, "true"], OWN_FAILURE)
            self.assertIn(f"not '{path}'", done.stderr)
        self.nccl.unlink()
        self.assertIn("libnccl.so.2", self.run_tool(["true"], OWN_FAILURE).stderr)

    def test_the_users_preloads_stay_in_front_except_another_nccl(self) -> None:
        tracer, rival = self.library("tracer.so"), self.library("libnccl.so.2.28")
        for theirs, expected in {
            "": f"{self.nccl}",
            f"{tracer}": f"{tracer}:{self.nccl}",
            f"{tracer} {rival}": f"{tracer}:{self.nccl}:{rival}",
            f"{rival}:{tracer}": f"{self.nccl}:{rival}:{tracer}",
        }.items():
            self.assertEqual(self.variables_of_command(LD_PRELOAD=theirs)["LD_PRELOAD"], expected)

    def test_only_the_variables_that_were_asked_for_are_set(self) -> None:
        names = ("LD_PRELOAD", "VLLM_NCCL_SO_PATH", "SGLANG_NCCL_SO_PATH")
        expected = self.environment | dict.fromkeys(names, str(self.nccl))
        self.assertEqual(self.variables_of_command(VLLM_NCCL_SO_PATH="/stale"), expected)
        self.assertEqual(
            self.variables_of_command("--share", NCCL_MULTI_RANK_GPU_ENABLE="0"),
            expected | {"NCCL_MULTI_RANK_GPU_ENABLE": "1"},
        )

    def test_paths_that_the_loader_would_misread_work(self) -> None:
        for name in ("with space", "with:colon", "$LIB"):
            self.install(name)
            self.expect_loaded(self.nccl)
            self.assertEqual(list(self.temporary.iterdir()), [])
            self.assertTrue(self.nccl.exists())
        done = self.run_tool(["true"], OWN_FAILURE, TMPDIR=str(self.scratch / "with space"))
        self.assertIn("change TMPDIR", done.stderr)


class Command(RunTest):
    def test_arguments_streams_and_status_pass_through(self) -> None:
        script = 'cat; printf "[%s]" "$@"; echo complaint >&2; exit 42'
        words = ["--mps", "", "a b", "$HOME;*", "--"]
        for mode in BOTH_MODES:
            done = self.run_tool([*mode, "sh", "-c", script, "sh", *words], 42, "input\n")
            self.assertEqual(done.stdout, "input\n[--mps][][a b][$HOME;*][--]")
            self.assertEqual(done.stderr, "complaint\n")
        self.expect_nothing_left()

    def test_a_death_by_signal_passes_through(self) -> None:
        for mode in BOTH_MODES:
            for number in (signal.SIGTERM, signal.SIGSEGV, signal.SIGKILL):
                self.run_tool([*mode, "sh", "-c", f"ulimit -c 0; kill -{number:d} $$"], -number)
        self.expect_nothing_left()

    def test_a_command_that_cannot_run_has_the_shells_status(self) -> None:
        for mode in BOTH_MODES:
            self.assertIn("'./absent'", self.run_tool([*mode, "./absent"], NOT_FOUND).stderr)
            self.run_tool([*mode, str(self.temporary)], CANNOT_RUN)
        self.expect_nothing_left()

    def test_a_bad_command_line_starts_nothing(self) -> None:
        for arguments in ([], ["--mps", "--"], ["--mps", "--nonsense", "true"], ["--library"]):
            self.assertIn("--help", self.run_tool(arguments, OWN_FAILURE).stderr)
        self.assertIn("Usage:", self.run_tool(["--mps", "--help"]).stdout)
        self.assertFalse(self.log.exists())

    def test_signals_reach_the_command(self) -> None:
        for mode in BOTH_MODES:
            process = self.start([self.tool, *mode, sys.executable, "-Sc", REPORTS_SIGNALS])
            next_line(process)
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1):
                process.send_signal(number)
                self.assertEqual(next_line(process), number.name)
            process.terminate()
            self.assertEqual(process.wait(PATIENCE_SECONDS), 7)
        self.expect_nothing_left()

    def test_ctrl_c_arrives_once(self) -> None:
        keyboard, terminal = os.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        takes_terminal = ["sh", "-c", f'exec "$@" <>{os.ttyname(terminal)}', "sh"]
        command = [sys.executable, "-Sc", REPORTS_SIGNALS]
        process = self.start([*takes_terminal, self.tool, "--mps", *command])
        next_line(process)
        # Stopped, so that a relayed signal could not merge with the terminal's.
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        os.write(keyboard, b"\x03")
        self.assertEqual(next_line(process), "SIGINT")
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGUSR1)
        self.assertEqual(next_line(process), "SIGUSR1")
        process.terminate()
        self.assertEqual(process.wait(PATIENCE_SECONDS), 7)

    def test_ignored_signals_stay_ignored(self) -> None:
        ignoring = ["env", "--ignore-signal=HUP,CHLD"]
        command = ["grep", "^Sig[BI]", "/proc/self/status"]
        direct = self.start([*ignoring, *command]).communicate()[0]
        wrapped = self.start([*ignoring, self.tool, "--mps", *command])
        self.assertEqual(wrapped.communicate(timeout=PATIENCE_SECONDS)[0], direct)
        self.assertEqual(wrapped.returncode, 0)


class Mps(RunTest):
    def test_the_daemon_is_private_and_lives_as_long_as_the_command(self) -> None:
        script = 'cd "$CUDA_MPS_PIPE_DIRECTORY"; test -p control && stat -c %a .; cat $STAND_IN_LOG'
        done = self.run_tool(["--mps", "sh", "-c", script], CUDA_MPS_PIPE_DIRECTORY="/theirs")
        self.assertEqual((done.stdout, done.stderr), ("700\nstart\n", ""))
        self.assertEqual(self.log.read_text(), "start\nquit\n")
        self.expect_nothing_left()

    def test_the_choice_of_gpus_goes_to_the_daemon_and_the_library_does_not(self) -> None:
        clients = self.variables_of_command("--mps", CUDA_VISIBLE_DEVICES="3", TMPDIR="tmp")
        self.assertNotIn("CUDA_VISIBLE_DEVICES", clients)
        self.assertEqual(Path(clients["CUDA_MPS_PIPE_DIRECTORY"]).parent, self.temporary)
        daemons = self.log.with_suffix(".log.environment").read_text()
        self.assertIn("CUDA_VISIBLE_DEVICES=3\n", daemons)
        self.assertNotIn("LD_PRELOAD", daemons)

    def test_sigkill_leaves_nothing(self) -> None:
        for kill in (os.kill, os.killpg):
            process = self.start([self.tool, "--mps", *WAITS])
            command = int(next_line(process))
            self.assertTrue(is_running(self.daemon_processes()[-1]))
            kill(process.pid, signal.SIGKILL)
            self.wait_until(lambda: not any(self.temporary.iterdir()))
            self.assertFalse(is_running(command))
            self.expect_nothing_left()

    def test_a_daemon_that_does_not_quit_is_killed_with_its_server(self) -> None:
        done = self.run_tool(["--mps", "sh", "-c", "exit 3"], 3, STAND_IN_FAULT="quit")
        self.assertIn("did not quit", done.stderr)
        self.expect_nothing_left()

    def test_the_command_does_not_run_without_its_daemon(self) -> None:
        long_path = self.scratch / ("x" * 100)
        long_path.mkdir()
        for variables, message in (
            ({"STAND_IN_FAULT": "start"}, "the daemon is unwell"),
            ({"PATH": str(self.scratch)}, "needs nvidia-cuda-mps-control"),
            ({"TMPDIR": str(long_path)}, "shorten TMPDIR"),
            ({"TMPDIR": "absent"}, "cannot create a directory in 'absent'"),
        ):
            done = self.run_tool(["--mps", "/bin/echo", "ran"], OWN_FAILURE, "", **variables)
            self.assertIn(message, done.stderr)
            self.assertEqual(done.stdout, "")
        self.expect_nothing_left()


if __name__ == "__main__":
    unittest.main()
