"""What the process really runs on, as opposed to what it was told to."""

import ctypes
from pathlib import Path

_CU_DEVICE_ATTRIBUTE_MPS_ENABLED = 133


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("others", ctypes.c_void_p * 3))


def preloaded_nccl() -> Path | None:
    """The file to which the loader binds every library's calls of NCCL."""
    process = ctypes.CDLL(None)
    if not hasattr(process, "ncclAllReduce"):
        return None
    info = _SymbolInfo()
    process.dladdr(process.ncclAllReduce, ctypes.byref(info))
    return Path(info.file.decode(errors="surrogateescape")).resolve()


def is_under_mps() -> bool:
    """CUDA has to be running."""
    value = ctypes.c_int()
    ask = ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute
    if error := ask(ctypes.byref(value), _CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0):
        raise RuntimeError(f"cuDeviceGetAttribute failed with error {error}")
    return bool(value.value)
