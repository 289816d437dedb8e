"""The perf tests, as a user runs them on the CPU back end."""

import json
import os
import subprocess
import unittest
from pathlib import Path
from typing import Any

from support import BUILD, FAULTS, UNDER_MPI, ToolTest

SIZE, COUNT, TYPE, OP, ROOT, TIME, ALGBW, BUSBW, WRONG = range(9)
IN_PLACE_WRONG = 12
ONCE = "-n 1 -w 0"
RCCL = BUILD / "lib" / "librccl.so.1"


def rows(done: subprocess.CompletedProcess[str]) -> list[list[str]]:
    return [line.split() for line in done.stdout.splitlines() if not line.startswith("#")]


def fault(name: str) -> dict[str, str]:
    return {"LD_PRELOAD": str(FAULTS), "PERF_TEST_FAULT": name}


class PerfTest(ToolTest):
    program = BUILD / "bin" / "all_reduce_perf"

    def perf(
        self, flags: str, status: int = 0, environment: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        return self.run_tool([self.program, *flags.split()], status, environment or {})

    def mpirun(
        self, flags: str, status: int = 0, environment: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", "2"]
        if os.geteuid() == 0:
            launcher.append("--allow-run-as-root")
        command = [*launcher, str(self.program), *flags.split()]
        return self.run_tool(command, status, UNDER_MPI | (environment or {}))

    def document(self, flags: str, status: int = 0, **environment: str) -> Any:
        path = self.scratch / "results.json"
        self.perf(f"{flags} -J {path}", status, environment)
        return json.loads(path.read_text(encoding="utf-8"))

    def assert_all_right(self, done: subprocess.CompletedProcess[str], row_count: int) -> None:
        wrong = [(row[WRONG], row[IN_PLACE_WRONG]) for row in rows(done)]
        self.assertEqual(wrong, [("0", "0")] * row_count)
        self.assertIn("# Out of bounds values : 0 OK", done.stdout)


class CommandLine(PerfTest):
    def test_help_explains_the_flags(self) -> None:
        text = self.perf("--help").stdout
        for words in ("-b, --minbytes SIZE", "--green", "bfloat16", "mulsum", "LD_LIBRARY_PATH"):
            self.assertIn(words, text)

    def test_bad_values_are_refused_with_a_reason(self) -> None:
        for flags, reason in (
            ("-b 8X", "--minbytes takes a size"),
            ("-b -1", "--minbytes takes a size"),
            ("-e nan", "--maxbytes takes a size"),
            ("-e K", "--maxbytes takes a size"),
            ("-b 2K -e 1K", "is above --maxbytes"),
            ("-i 0", "--stepbytes cannot be 0"),
            ("-n 0", "--iters takes a whole number from 1"),
            ("-t 2x", "--nthreads takes a whole number"),
            ("-n 99999999999999999999", "--iters takes a whole number"),
            ("-d float,quad", "--datatype does not know 'quad'"),
            ("-d " + ",".join(["int8"] * 17), "at most 16 names"),
            ("-o xor", "--op does not know 'xor'"),
            ("--buffers plain,", "--buffers does not know ''"),
            ("-D 1", "-D (--device_implementation) is not supported"),
            ("-G 1", "the cpu back end has no graphs"),
            ("-G 1 -z 1", "-z"),
            ("-G 1 -y 1", "NULL stream"),
            ("--green", "the cpu back end has no green contexts"),
            ("--mpi", "--mpi needs mpirun"),
            ("--mpi -g 2", "one rank a process"),
            ("--mpi -d half", "MPI has no type half"),
            ("--mpi -o avg", "MPI has no operator avg"),
            ("--operations gather -g 2 -r 2", "--root is 2, but the last rank is 1"),
            ("--operations hypercube -g 3", "not a power of two"),
            ("--operations all_reduce_bias", "put librccl.so.1 in LD_PRELOAD"),
            ("--empty-launch", "the cpu back end has no such kernel"),
            ("--frobnicate", "frobnicate"),
            ("-b", "--help lists the flags"),
            ("8M", "'8M' is not a flag"),
        ):
            with self.subTest(flags):
                self.assertIn(reason, self.perf(flags, status=2).stderr)

    def test_sizes(self) -> None:
        for flags, sizes in (
            ("-b 8 -e 1K -f 8", [8, 64, 512]),
            ("--minbytes 1k --maxbytes=2K --stepbytes 0.5K", [1024, 1536, 2048]),
            ("-b 0 -e 4 -f 2 -d int8", [0, 1, 2, 4]),
            ("-b 7 -e 7 -N 2", [4, 4]),
        ):
            with self.subTest(flags):
                self.assertEqual([int(row[SIZE]) for row in rows(self.perf(flags))], sizes)

    def test_modes(self) -> None:
        for flags in (
            "-t 2 -g 2",
            "-t 2 -g 2 -p 1",
            "-g 2 -m 3 -u 1 -y 1",
            "-t 2 -z 1 -a 0",
            "-t 2 -z 2 -a 2 -C 1",
            "-g 2 -R 1 --buffers plain -c 2",
            "-t 2 -g 2 -R 2 --buffers plain",
            "-g 2 --buffers registered -x 0 -r 0 -M 0 -S 0 -T 100",
            "-t 2 -n 300 --batches 2",
        ):
            with self.subTest(flags):
                self.assert_all_right(self.perf(f"-b 100 -e 100 -n 2 {flags}"), 1)


class Table(PerfTest):
    def test_columns_and_bandwidths(self) -> None:
        done = self.perf(f"-b 1M -e 1M -g 4 -d double -o max {ONCE}")
        self.assertRegex(
            done.stdout, r"size +count +type +redop +root( +time +algbw +busbw +#wrong){2}"
        )
        self.assertRegex(
            done.stdout, r"# Avg bus bandwidth +: [0-9.e-]+\n# Init time +: [0-9.]+ ms"
        )
        (row,) = rows(done)
        self.assertEqual(row[:TIME], ["1048576", "131072", "double", "max", "-1"])
        self.assertAlmostEqual(float(row[ALGBW]), 1048.576 / float(row[TIME]), delta=0.02)
        self.assertAlmostEqual(float(row[BUSBW]), 1.5 * float(row[ALGBW]), delta=0.02)

    def test_what_was_not_measured(self) -> None:
        (row,) = rows(self.perf("-b 8 -e 8 -c 0 --out-of-place-only"))
        self.assertEqual(row[WRONG:], ["N/A"] * 5)


class Json(PerfTest):
    def test_content(self) -> None:
        document = self.document("-b 8 -e 16 -f 2 -g 2 --buffers plain,nccl --copy-rate")
        self.assertEqual(Path(document["library"]), (BUILD / "lib" / "libnccl.so.2").resolve())
        self.assertEqual((document["backend"], len(document["ranks"])), ("cpu", 2))
        self.assertEqual(
            [(row["buffers"], row["bytes"]) for row in document["rows"]],
            [("plain", 8), ("plain", 16), ("nccl", 8), ("nccl", 16)],
        )
        self.assertGreater(document["rows"][0]["in_place"]["time_us"], 0)
        self.assertGreater(document["summary"]["copy_rate"], 0)
        self.assertIsNone(document["summary"]["rank_bytes_in_use"])

    def test_any_text_survives(self) -> None:
        text = '"\\\n\x01é€𝄞'
        not_utf8 = os.fsdecode(b"\xff\xc0\xaf\xed\xa0\x80\xe2\x82")
        document = self.document("-b 8 -e 8", NCCL_PERF_TEST_TEXT=text + not_utf8)
        self.assertIn("NCCL_PERF_TEST_TEXT=" + text + "\ufffd" * 8, document["settings"])

    def test_a_run_that_is_cut_short_leaves_a_whole_document(self) -> None:
        document = self.document("-b 8 -e 8 -T 1", status=4, **fault("hang"))
        self.assertEqual(document["rows"], [])
        self.assertNotIn("summary", document)

    def test_a_file_that_cannot_be_written(self) -> None:
        done = self.perf(f"-J {self.scratch}/missing/results.json", status=3)
        self.assertIn("cannot write", done.stderr)

    def test_slow_batches_are_cut(self) -> None:
        document = self.document("-b 1M -e 1M -g 2 -n 100000 --max-batch-ms 1")
        self.assertLess(document["rows"][0]["out_of_place"]["iterations"], 1000)


class Checks(PerfTest):
    def test_every_type_and_operator(self) -> None:
        for ranks in (2, 7):
            with self.subTest(ranks=ranks):
                done = self.perf(f"-b 1000 -e 1000 -g {ranks} -d all -o all {ONCE}")
                self.assert_all_right(done, 12 * 6)

    def test_one_wrong_bit_at_the_end_of_one_rank(self) -> None:
        flags = f"-b 40 -e 160K -f 4096 -t 2 -d float,f8e5m2 {ONCE}"
        small = self.perf(flags, 1, fault("last-bit"))
        large = self.perf(f"-b 5M -e 5M -t 2 {ONCE}", 1, fault("last-bit"))
        for row in rows(small) + rows(large):
            self.assertEqual((row[WRONG], row[IN_PLACE_WRONG]), ("1", "1"))
        self.assertIn("# Out of bounds values : 2 FAILED", large.stdout)

    def test_no_type_or_operator_passes_with_another_operator(self) -> None:
        done = self.perf(f"-b 1K -e 1K -t 3 -d all -o all {ONCE}", 1, fault("operator"))
        self.assertEqual([row for row in rows(done) if row[WRONG] == "0"], [])

    def test_an_earlier_result_does_not_pass(self) -> None:
        (row,) = rows(self.perf("-b 1K -e 1K -t 2", 1, fault("stale")))
        self.assertEqual(row[WRONG], str(2 * int(row[COUNT])))

    def test_a_failed_call_is_named(self) -> None:
        self.assertIn("ncclAllReduce: ", self.perf("-b 8 -e 8", 3, fault("error")).stderr)


class Operations(PerfTest):
    # For 1000 B on 4 ranks: bytes, count, algbw's bytes, busbw / algbw, and the least bytes.
    FIGURES = (
        ("all_reduce", 1000, 250, 1000, 1.5, 8000),
        ("all_gather", 960, 60, 960, 0.75, 4800),
        ("reduce_scatter", 960, 60, 960, 0.75, 4800),
        ("broadcast", 1000, 250, 1000, 1, 5000),
        ("reduce", 1000, 250, 1000, 1, 5000),
        ("alltoall", 960, 60, 960, 0.75, 7680),
        ("gather", 960, 60, 960, 0.75, 1920),
        ("scatter", 960, 60, 960, 0.75, 1920),
        ("sendrecv", 1000, 250, 1000, 1, 8000),
        ("hypercube", 960, 60, 720, 1, 7680),
        ("alltoallv", 960, 60, 960, 0.75, 7680),
        ("all_reduce_bias", 1000, 250, 1000, 1.5, 12000),
    )

    def test_each_name_has_its_counts_and_bandwidths(self) -> None:
        for name, size, count, moved, bus_factor, least in self.FIGURES:
            with self.subTest(name):
                self.program = BUILD / "bin" / f"{name}_perf"
                flags = f"-b 1000 -e 1000 -g 4 {ONCE}"
                (row,) = self.document(flags, LD_PRELOAD=str(RCCL))["rows"]
                figures = (row["operation"], row["bytes"], row["count"], row["least_bytes"])
                self.assertEqual(figures, (name, size, count, least))
                timed = row["out_of_place"]
                self.assertAlmostEqual(timed["algbw"] * timed["time_us"] * 1e3, moved)
                self.assertAlmostEqual(timed["busbw"] / timed["algbw"], bus_factor)
                is_unchecked = name in ("alltoall", "sendrecv", "alltoallv")
                self.assertEqual(row["in_place"]["wrong"], None if is_unchecked else 0)

    def test_all_on_one_communicator(self) -> None:
        flags = f"--operations all -b 20 -e 300K -f 120 -r all -m 3 -u 1 --small-groups 5 {ONCE}"
        # On 3 ranks there is no hypercube. Four operations have a root.
        for ranks, sweeps in (("-t 3", 6 + 4 * 3), ("-t 2 -g 2", 7 + 4 * 4)):
            with self.subTest(ranks):
                done = self.perf(f"{flags} {ranks}")
                self.assertEqual([row[WRONG] for row in rows(done)], ["0"] * 4 * sweeps)
                self.assertIn("# Skipped all_reduce_bias", done.stdout)

    def test_a_block_from_the_wrong_rank(self) -> None:
        flags = f"--operations all_gather -b 1K -e 1K -t 2 {ONCE}"
        (row,) = rows(self.perf(flags, 1, fault("block")))
        self.assertEqual((row[WRONG], row[IN_PLACE_WRONG]), ("256", "256"))

    def test_only_the_root_may_get_a_result(self) -> None:
        flags = f"--operations reduce -b 1K -e 1K -t 3 -r 1 {ONCE}"
        (row,) = rows(self.perf(flags, 1, fault("everywhere")))
        self.assertEqual((row[ROOT], row[WRONG], row[IN_PLACE_WRONG]), ("1", "512", "512"))

    def test_every_call_of_a_group_is_checked(self) -> None:
        _, grouped = rows(self.perf(f"-b 1K -e 1K -t 2 --small-groups 7 {ONCE}", 1, fault("stale")))
        self.assertEqual(grouped[WRONG], str(2 * 7 * 256))


class UnderMpirun(PerfTest):
    def test_processes_with_threads(self) -> None:
        done = self.mpirun("-b 8 -e 512K -f 256 -t 2 -n 2 --batches 3")
        self.assert_all_right(done, 3)
        self.assertEqual(done.stdout.count("#  Rank"), 4)

    def test_a_wrong_result_in_another_process(self) -> None:
        (row,) = rows(self.mpirun("-b 8 -e 8", 1, fault("last-bit")))
        self.assertEqual(row[WRONG], "1")

    def test_mpi_as_the_peer(self) -> None:
        types = "int8,uint8,int32,uint32,int64,uint64,float,double"
        done = self.mpirun(f"--mpi -b 1K -e 1K -d {types} -o sum,prod,max,min", 0, fault("error"))
        self.assert_all_right(done, 8 * 4)
        self.assertIn("libmpi", done.stdout)

    def test_the_other_operations_in_mpi(self) -> None:
        done = self.mpirun("--mpi --operations all -b 1K -e 1K -r 1")
        self.assertEqual([row[WRONG] for row in rows(done)], ["0"] * 9)


class Puts(PerfTest):
    program = BUILD / "bin" / "put_perf"

    def test_sizes_and_placements(self) -> None:
        sizes = "-b 1 -e 1M -f 1024 -n 3"
        for done in (self.perf(f"{sizes} -t 2"), self.perf(f"{sizes} -g 4"), self.mpirun(sizes)):
            checked = [(row[SIZE], row[-1]) for row in rows(done)]
            self.assertEqual(checked, [("1", "0"), ("1024", "0"), ("1048576", "0")])

    def test_a_put_that_is_one_byte_short(self) -> None:
        (row,) = rows(self.perf("-b 1K -e 1K -t 2", 1, fault("short")))
        self.assertEqual(row[-1], "3")

    def test_bad_command_lines(self) -> None:
        self.assertIn("ranks form pairs", self.perf("-g 3", 2).stderr)
        self.assertIn("put_perf has no --op", self.perf("-t 2 -o max", 2).stderr)


if __name__ == "__main__":
    unittest.main()
