"""The library through ctypes, as vLLM and SGLang use it, beside PyTorch's own communicators."""

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

import torch
from torch import Tensor

from .graphs import replay
from .rank import LARGE, SMALL, Rank, total

_FLOAT32, _SUM = 7, 0


class _UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_byte * 128),)


class _Communicator:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._library = ctypes.CDLL(os.environ["VLLM_NCCL_SO_PATH"])
        self._library.ncclGetLastError.restype = c_char_p
        key, unique_id = rank.new_key(), _UniqueId()
        if rank.index == 0:
            self.call("ncclGetUniqueId", byref(unique_id))
            rank.store.set(key, bytes(unique_id).hex())
        unique_id = _UniqueId.from_buffer_copy(bytes.fromhex(rank.store.get(key).decode()))
        self.handle = c_void_p()
        self.call("ncclCommInitRank", byref(self.handle), rank.size, unique_id, rank.index)

    def call(self, name: str, *arguments: object) -> None:
        if result := getattr(self._library, name)(*arguments):
            reason = self._library.ncclGetLastError(None).decode(errors="replace")
            raise RuntimeError(f"{name} returned {result}: {reason}")

    def enqueue(self, name: str, buffers: list[Tensor | None], count: int, *others: int) -> None:
        pointers = [c_void_p(None if data is None else data.data_ptr()) for data in buffers]
        stream = c_void_p(torch.cuda.current_stream().cuda_stream if self._rank.on_gpu else None)
        self.call(name, *pointers, c_size_t(count), c_int(_FLOAT32), *others, self.handle, stream)


def ctypes_calls(rank: Rank) -> None:
    communicator = _Communicator(rank)
    right, left = (rank.index + 1) % rank.size, (rank.index - 1) % rank.size

    def calls(data: Tensor) -> dict[str, Tensor]:
        out = {name: rank.blank(data) for name in ("AllReduce", "Broadcast", "AllGather", "Recv")}
        out["ReduceScatter"] = rank.blank(data[0])
        count, part, source = data.numel(), data[0].numel(), data if rank.index == 1 else None
        communicator.enqueue("ncclAllReduce", [data, out["AllReduce"]], count, _SUM)
        communicator.enqueue("ncclBroadcast", [source, out["Broadcast"]], count, 1)
        communicator.enqueue("ncclAllGather", [data, out["AllGather"]], part)
        communicator.enqueue("ncclReduceScatter", [data, out["ReduceScatter"]], part, _SUM)
        communicator.call("ncclGroupStart")
        communicator.enqueue("ncclSend", [data], count, right)
        communicator.enqueue("ncclRecv", [out["Recv"]], count, left)
        communicator.call("ncclGroupEnd")
        return out

    def expected(parts: Tensor) -> dict[str, Tensor]:
        return {
            "AllReduce": total(parts),
            "Broadcast": parts[1],
            "AllGather": parts[:, 0],
            "ReduceScatter": total(parts)[rank.index],
            "Recv": parts[left],
        }

    for count in (SMALL, LARGE):
        replay(rank, count, calls, expected)
    communicator.call("ncclCommDestroy", communicator.handle)
