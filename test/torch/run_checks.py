#!/usr/bin/env python3
"""Checks PyTorch on PartCCL, with several processes on one GPU. See docs/pytorch.md, or --help."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tools"))
    import partccl_torch  # noqa: F401 (sets what PyTorch reads as it is imported)

    try:
        import torch  # noqa: F401
    except ModuleNotFoundError as error:
        print(f"skipped: {error}")
        sys.exit(77)
    from torch_checks.main import main

    sys.exit(main())
