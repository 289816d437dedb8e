"""Ranks as forks of this process, so that PyTorch is imported only once."""

import ctypes
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


class Fork:
    """A child that runs a function, and then exits as a Python program does."""

    def __init__(self, main: Callable[[], None]) -> None:
        sys.stdout.flush()
        gc.freeze()  # Or each child's first collection would copy all pages.
        self._status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            _run_and_exit(main)

    def status(self) -> int | None:
        """The exit code, minus the signal that ended it, or None while it runs."""
        self._reap(os.WNOHANG)
        return self._status

    def send(self, number: signal.Signals) -> None:
        if self._status is None:
            os.kill(self._pid, number)

    def wait(self) -> None:
        self._reap(0)

    def _reap(self, flags: int) -> None:
        if self._status is None:
            pid, status = os.waitpid(self._pid, flags)
            self._status = os.waitstatus_to_exitcode(status) if pid else None


def end_all(forks: list[Fork]) -> None:
    for fork in forks:
        fork.send(signal.SIGKILL)
    for fork in forks:
        fork.wait()


def _run_and_exit(main: Callable[[], None]) -> None:
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        main()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)
    # Runs the exit handlers, unlike os._exit, and none of the parent's finally blocks.
    ctypes.pythonapi.Py_Exit(0)
