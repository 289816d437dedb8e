"""Takes one target's code object out of a library, and reads its metadata and instructions."""

import os
import re
import struct
import subprocess
from pathlib import Path

from control_flow import Function

_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"


def extract(library: bytes, target: str) -> bytes:
    bundle = library[library.index(_BUNDLE_MAGIC) :]
    at = len(_BUNDLE_MAGIC)
    (entries,) = struct.unpack_from("<Q", bundle, at)
    at += 8
    for _ in range(entries):
        offset, size, name_bytes = struct.unpack_from("<QQQ", bundle, at)
        at += 24 + name_bytes
        if bundle[:at].endswith(f"--{target}".encode()):
            return bundle[offset : offset + size]
    raise LookupError(f"the library has no code for {target}")


def _run(tool: str, *arguments: str | Path) -> str:
    return subprocess.check_output([os.environ[tool], *arguments], text=True)


def read_metadata(code_object: Path) -> dict[str, dict[str, str]]:
    """Each kernel's fields, by its name."""
    entries = re.split(r"^  - ", _run("CODE_TEST_READOBJ", "--notes", code_object), flags=re.M)
    kernels = [dict(re.findall(r"^(?:    )?\.(\w+): +(\S+)$", e, re.M)) for e in entries[1:]]
    return {kernel["name"]: kernel for kernel in kernels if "name" in kernel}


def read_functions(code_object: Path) -> dict[str, Function]:
    listing = _run("CODE_TEST_OBJDUMP", "--disassemble", code_object)
    parts = re.split(r"^[0-9a-f]+ <(\w+)>:$", listing, flags=re.M)
    return {name: Function(body) for name, body in zip(parts[1::2], parts[2::2], strict=True)}
