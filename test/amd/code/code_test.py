"""Checks the machine code that the library ships for one AMD target.

The encodings are those of LLVM's memory model for gfx942. No AMD GPU is needed.
"""

import os
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import code_object
from control_flow import Event, Filter, Function, nearest, reach

ELEMENTS = ("i8", "i32", "i64", "f16", "f32", "f64", "bf16", "e4m3", "e5m2")
FAMILIES = ("words", "lines", "bulk")
PLAIN_KERNELS = (
    "knock",
    "ship",
    "await_signals",
    "move_words",
    "move_bulk",
    "usher",
    "fused",
    "combine",
    "messages",
    "close_gate",
    "flags",
)
# Four blocks of four waves fit on a compute unit only if a wave has no more.
MOST_VECTOR_REGISTERS = 128


def copies_in(element: str) -> int:
    """The usual types have three more copies of the code, for sums over 2, 8 and other ranks."""
    return 4 if element in ("f16", "f32", "bf16") else 1


def is_flag_load(event: Event) -> bool:
    return event.kind == "load" and event.at_system_scope and event.space != "buffer"


def is_flag_store(event: Event, width: int = 8) -> bool:
    return event.kind == "store" and event.at_system_scope and event.width == width


def polled_in(back_off: Event, is_poll: Filter = is_flag_load) -> set[Event]:
    """The accesses of the loop around a back-off, if it can go round with only such polls."""

    def stays_in_loop(event: Event) -> bool:
        return event.kind == "wait" or is_poll(event)

    loop = reach([back_off], stays_in_loop) & reach([back_off], stays_in_loop, backwards=True)
    return set(filter(is_poll, loop))


def acquires(back_off: Event) -> bool:
    """Whether an invalidate follows this loop's flags before any other access."""
    following = reach(polled_in(back_off), lambda event: event.kind == "wait")
    return any(event.kind == "invalidate" for event in following)


def releases_block(write_back: Event) -> bool:
    """Whether it stands between the block's barrier and a flag."""
    earlier = nearest(write_back, "barrier", "store", "back-off", backwards=True)
    return any(event.kind == "barrier" for event in earlier) and any(
        map(is_flag_store, nearest(write_back, "barrier", "store"))
    )


def stores_after_fence(store: Event) -> set[Event]:
    """The stores that come next, if a write-back stands before them on every path."""
    fences = nearest(store, "store", "write-back")
    if any(event.kind == "store" for event in fences):
        return set()
    return {later for fence in fences for later in nearest(fence, "store")}


class CodeTest(unittest.TestCase):
    metadata: ClassVar[dict[str, dict[str, str]]]
    functions: ClassVar[dict[str, Function]]

    @classmethod
    def setUpClass(cls) -> None:
        library = Path(os.environ["CODE_TEST_LIBRARY"]).read_bytes()
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "code_object"
            path.write_bytes(code_object.extract(library, os.environ["CODE_TEST_TARGET"]))
            cls.metadata = code_object.read_metadata(path)
            cls.functions = code_object.read_functions(path)

    def family(self, name: str) -> Iterator[tuple[str, Function, int]]:
        for element in ELEMENTS:
            kernel = f"partccl_{name}_{element}"
            yield kernel, self.functions[kernel], copies_in(element)

    def everywhere(self, kind: str | None = None) -> list[Event]:
        events = [event for function in self.functions.values() for event in function.all(kind)]
        self.assertTrue(events)
        return events

    def test_knows_every_kernel(self) -> None:
        known = [f"{family}_{element}" for family in FAMILIES for element in ELEMENTS]
        self.assertCountEqual(self.metadata, [f"partccl_{k}" for k in (*known, *PLAIN_KERNELS)])

    def test_nothing_spills(self) -> None:
        for name, kernel in self.metadata.items():
            with self.subTest(name):
                self.assertEqual(kernel["vgpr_spill_count"], "0")
                self.assertEqual(kernel["sgpr_spill_count"], "0")
                self.assertEqual(kernel["private_segment_fixed_size"], "0")
                self.assertEqual(kernel["uses_dynamic_stack"], "false")
                self.assertLessEqual(int(kernel["vgpr_count"]), MOST_VECTOR_REGISTERS)
        self.assertEqual([event for event in self.everywhere() if event.space == "scratch"], [])
        for name, function in self.functions.items():
            self.assertFalse(function.opcodes & {"v_writelane_b32", "v_accvgpr_write_b32"}, name)

    def test_no_access_or_fence_has_a_narrower_scope(self) -> None:
        for kind in ("load", "store"):
            scoped = [event for event in self.everywhere(kind) if event.scope]
            self.assertEqual([event for event in scoped if not event.at_system_scope], [])
        for kind in ("write-back", "invalidate"):
            self.assertEqual([e for e in self.everywhere(kind) if not e.at_system_scope], [])

    def test_collectives_poll_at_system_scope(self) -> None:
        for family, waits in (("words", 2), ("lines", 4), ("bulk", 3)):
            for name, kernel, copies in self.family(family):
                back_offs = kernel.all("back-off")
                self.assertGreaterEqual(len(back_offs), waits * copies, name)
                self.assertEqual([event for event in back_offs if not polled_in(event)], [], name)

    def test_the_producer_polls_its_queue_at_system_scope(self) -> None:
        # It awaits the lock, and the 8-byte read pointer twice. The loops read other things too.
        back_offs = self.functions["partccl_ship"].all("back-off")
        self.assertGreaterEqual(len(back_offs), 3)
        for back_off in back_offs:
            polls = polled_in(back_off, lambda event: event.kind in ("load", "atomic"))
            decisive = [event for event in polls if event.kind == "atomic" or event.width == 8]
            self.assertTrue(any(event.at_system_scope for event in decisive), back_off)

    def test_headers_and_words_are_stored_at_system_scope(self) -> None:
        # A header is 10 words, and a cleared pair 2. LL posts pairs in two places; the others
        # store a flag for each kind of meeting.
        for family, stores in (("words", 16), ("lines", 13), ("bulk", 14)):
            for name, kernel, copies in self.family(family):
                found = sum(map(is_flag_store, kernel.all("store")))
                self.assertGreaterEqual(found, stores * copies, name)

    def test_lines_move_16_bytes_a_lane_at_system_scope(self) -> None:
        for name, kernel, copies in self.family("lines"):
            for kind, fewest in (("load", 6), ("store", 5)):
                lines = [event for event in kernel.all(kind) if event.space == "buffer"]
                self.assertGreaterEqual(len(lines), fewest * copies, name)
                self.assertEqual({(e.width, e.scope) for e in lines}, {(16, "sc0 sc1")}, name)

    def test_data_moves_in_16_bytes(self) -> None:
        # Staging has 8 loads in flight, and lines and each reduction at least 4.
        for family, loads, stores in (("lines", 8, 6), ("bulk", 16, 10)):
            for name, kernel, copies in self.family(family):
                for kind, fewest in (("load", loads), ("store", stores)):
                    wide = sum(e.space == "global" and e.width == 16 for e in kernel.all(kind))
                    self.assertGreaterEqual(wide, fewest * copies, f"{kind}s of {name}")
        for kind in ("load", "store"):
            self.assertIn(16, {event.width for event in self.functions["partccl_ship"].all(kind)})

    def test_data_is_written_back_before_its_flag(self) -> None:
        # Direct calls meet, and so do staged ones. Headers also release the inputs that they name.
        for family, meetings in (("lines", 1), ("bulk", 2)):
            for name, kernel, copies in self.family(family):
                found = kernel.all("write-back")
                self.assertGreaterEqual(sum(map(releases_block, found)), meetings * copies, name)
                self.assertGreaterEqual(len(found), (meetings + 1) * copies, name)

    def test_every_write_back_is_awaited(self) -> None:
        for write_back in self.everywhere("write-back"):
            following = nearest(write_back, "wait", "store", "atomic")
            self.assertEqual({event.kind for event in following}, {"wait"}, write_back)

    def test_every_wave_awaits_its_stores_before_a_barrier(self) -> None:
        for barrier in self.everywhere("barrier"):
            earlier = nearest(barrier, "wait", "store", "invalidate", backwards=True)
            self.assertEqual({event.kind for event in earlier}, {"wait"}, barrier)

    def test_caches_are_invalidated_between_a_flag_and_its_data(self) -> None:
        # Headers and meetings. Words and lines are themselves read past the caches.
        for name, kernel, copies in self.family("lines"):
            self.assertGreaterEqual(sum(map(acquires, kernel.all("back-off"))), 2 * copies, name)
        for name, kernel, _ in self.family("bulk"):
            self.assertEqual([e for e in kernel.all("back-off") if not acquires(e)], [], name)
        (signals,) = self.functions["partccl_await_signals"].all("back-off")
        self.assertTrue(acquires(signals))

    def test_moves_and_messages_release_and_acquire_their_data(self) -> None:
        for name in ("partccl_move_bulk", "partccl_messages"):
            kernel = self.functions[name]
            self.assertTrue(any(map(releases_block, kernel.all("write-back"))), name)
            self.assertTrue(kernel.all("invalidate"), name)
            for kind in ("load", "store"):
                wide = sum(e.space == "global" and e.width == 16 for e in kernel.all(kind))
                self.assertGreaterEqual(wide, 8, f"{kind}s of {name}")
        back_offs = self.functions["partccl_move_bulk"].all("back-off")
        self.assertEqual([event for event in back_offs if not acquires(event)], [])

    def test_a_doorbell_follows_its_packets_and_the_write_pointer(self) -> None:
        ship = self.functions["partccl_ship"]
        # A batch's last packet is followed by the producer's own count of its bytes.
        counts = [
            store
            for store in filter(is_flag_store, ship.all("store"))
            if all(is_flag_store(e, 4) for e in nearest(store, "store", backwards=True))
        ]
        self.assertTrue(counts)
        for count in counts:
            (write_pointer,) = stores_after_fence(count)
            (doorbell,) = stores_after_fence(write_pointer)
            self.assertTrue(is_flag_store(write_pointer), write_pointer)
            self.assertTrue(is_flag_store(doorbell), doorbell)
        # The packets are a copy, an add and a fence, of 7, 8 and 4 words.
        self.assertGreaterEqual(sum(is_flag_store(e, 4) for e in ship.all("store")), 19)

    def test_a_signal_follows_the_stores_of_its_put(self) -> None:
        # So does a visit's end. The adds that begin one, or take a place in the history, read.
        adds = [e for e in self.functions["partccl_ship"].all("atomic") if "_add_" in e.text]
        signals = [add for add in adds if "sc0" not in add.scope]
        self.assertGreaterEqual(len(signals), 2)
        for signal in signals:
            self.assertTrue(signal.at_system_scope)
            earlier = nearest(signal, "store", "barrier", "write-back", backwards=True)
            self.assertEqual({event.kind for event in earlier}, {"write-back"})


if __name__ == "__main__":
    unittest.main()
