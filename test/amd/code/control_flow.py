"""A gfx9 function as a graph of the instructions that touch or order memory."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

_LINE = re.compile(r"^\t(\w+)(.*?) *// ([0-9A-F]+):", re.M)
_ACCESS = re.compile(r"(global|flat|buffer|scratch)_(load|store|atomic)_(\w+)")
_WIDTHS = {"dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16}
_KINDS = {
    "buffer_wbl2": "write-back",
    "buffer_inv": "invalidate",
    "s_barrier": "barrier",
    "s_swappc_b64": "call",
}


@dataclass(eq=False)
class Event:
    """Its kind is load, store, atomic, wait (for all accesses), back-off, or one of _KINDS."""

    kind: str
    text: str
    space: str = ""  # global, flat, buffer or scratch
    width: int = 0  # in bytes, from 4 up
    scope: str = ""  # the bits, as in "sc0 sc1"
    after: list["Event"] = field(default_factory=list, repr=False)
    before: list["Event"] = field(default_factory=list, repr=False)

    @property
    def at_system_scope(self) -> bool:
        # In an atomic, sc0 only asks for the old value.
        return "sc1" in self.scope if self.kind == "atomic" else self.scope == "sc0 sc1"


Filter = Callable[[Event], bool]


def _event_of(opcode: str, operands: str, address: str) -> Event | None:
    text = f"{address}: {opcode}{operands}"
    scope = " ".join(re.findall(r"\bsc[01]\b", operands))
    if access := _ACCESS.fullmatch(opcode):
        return Event(access[2], text, access[1], _WIDTHS.get(access[3], 0), scope)
    if opcode == "s_waitcnt" and "vmcnt(0)" in operands:
        return Event("wait", text)
    if opcode == "s_sleep" and operands.strip() == "1":
        return Event("back-off", text)
    return Event(_KINDS[opcode], text, scope=scope) if opcode in _KINDS else None


def _signed(number: int, bits: int) -> int:
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


class Function:
    def __init__(self, listing: str) -> None:
        self._lines: list[tuple[str, str, str]] = _LINE.findall(listing)
        self._index_at = {int(line[2], 16): i for i, line in enumerate(self._lines)}
        self.opcodes = {line[0] for line in self._lines}
        found = (_event_of(*line) for line in self._lines)
        self._events = {i: event for i, event in enumerate(found) if event}
        self._jumps = [self._successors(i) for i in range(len(self._lines))]
        for index, event in self._events.items():
            event.after = self._events_after(index)
            for later in event.after:
                later.before.append(event)

    def all(self, kind: str | None = None) -> list[Event]:
        return [event for event in self._events.values() if kind in (None, event.kind)]

    def _successors(self, index: int) -> list[int]:
        opcode, operands, address = self._lines[index]
        following = [index + 1] if index + 1 < len(self._lines) else []
        if opcode == "s_branch" or opcode.startswith("s_cbranch"):
            target = self._index_at[int(address, 16) + 4 + 4 * _signed(int(operands), 16)]
            return [target] if opcode == "s_branch" else [target, *following]
        if opcode == "s_setpc_b64":
            return self._long_jump(index)
        return [] if opcode == "s_endpgm" else following

    def _long_jump(self, index: int) -> list[int]:
        """It adds to the program counter in the three instructions before. Else it is a return."""
        if self._lines[index - 3][0] != "s_getpc_b64":
            return []
        _, addition, address = self._lines[index - 2]
        return [self._index_at[int(address, 16) + _signed(int(addition.split()[-1], 0), 32)]]

    def _events_after(self, start: int) -> list[Event]:
        seen: set[int] = set()
        pending = list(self._jumps[start])
        while pending:
            index = pending.pop()
            if index not in seen:
                seen.add(index)
                pending += [] if index in self._events else self._jumps[index]
        return [self._events[index] for index in seen if index in self._events]


def reach(starts: Iterable[Event], passes: Filter, *, backwards: bool = False) -> set[Event]:
    """The events that some path leads to, on which all earlier ones are of those it `passes`."""
    seen: set[Event] = set()
    pending = list(starts)
    while pending:
        event = pending.pop()
        fresh = set(event.before if backwards else event.after) - seen
        seen |= fresh
        pending += filter(passes, fresh)
    return seen


def nearest(start: Event, *kinds: str, backwards: bool = False) -> set[Event]:
    """On each path from `start`, the first event of one of these kinds."""
    reached = reach([start], lambda event: event.kind not in kinds, backwards=backwards)
    return {event for event in reached if event.kind in kinds}
