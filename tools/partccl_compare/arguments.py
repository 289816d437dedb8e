"""The command line."""

import argparse
from collections.abc import Callable, Collection
from pathlib import Path

from .matrix import (
    API_OPERATIONS,
    KIB,
    MIB,
    OPERATIONS_NOT_IN_MPI,
    PEER_SETTINGS,
    ROWS,
    TYPES_NOT_IN_MPI,
    USUAL_PEER_SETTINGS,
    Matrix,
    Placement,
)
from .saved import SavedResults

_TYPES = ("int8", "uint8", "int32", "uint32", "int64", "uint64", "float", "double")
_DESCRIPTION = """Times PartCCL's operations beside NCCL at its best settings on one NVIDIA GPU, and
beside Open MPI on the CPU, and prints Markdown tables. A LIST has commas. The exit status is 1
if PartCCL failed, or if no setting of the peer gave a time for some size."""


def _names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return names

    return parse


def _operations(text: str) -> list[str]:
    if text == "all":
        return list(API_OPERATIONS)
    return _names_from(API_OPERATIONS + OPERATIONS_NOT_IN_MPI)(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def _rank_counts(text: str) -> list[int]:
    return list(dict.fromkeys(map(_positive, text.split(","))))


def _size(text: str) -> int:
    unit = {"K": KIB, "M": MIB}.get(text[-1:].upper())
    size = _positive(text[:-1]) * unit if unit else _positive(text)
    if size < KIB:
        raise argparse.ArgumentTypeError("the sizes start at 1K")
    return size


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return name, value


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).resolve()


def _saved(text: str) -> SavedResults:
    try:
        return SavedResults.read(Path(text))
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="compare", description=_DESCRIPTION)
    add = parser.add_argument
    peer = parser.add_mutually_exclusive_group()
    peer.add_argument("--peer", type=_file, metavar="FILE", help="NCCL's libnccl.so.2")
    peer.add_argument("--no-peer", action="store_true", help="times PartCCL alone")
    peer.add_argument(
        "--peer-results", type=_saved, metavar="FILE", help="takes the peer's times from a --json"
    )
    add("--show", type=_saved, metavar="FILE", help="runs nothing, and prints a --json's tables")
    add(
        "--build",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "build",
        metavar="DIR",
        help="holds bin/ and lib/ (build)",
    )
    for flag, parse, default, meaning in (
        ("--operations", _operations, "all_reduce", "as the perf tests' names, or `all`"),
        ("--rows", _names_from(ROWS), ",".join(ROWS), "where the ranks run"),
        ("--ranks", _rank_counts, "2,8", "numbers of ranks; the cpu row always has 2"),
        ("--types", _names_from(_TYPES + TYPES_NOT_IN_MPI), "float,bfloat16", "element types"),
        ("--peer-settings", _names_from(PEER_SETTINGS), ",".join(USUAL_PEER_SETTINGS), "to try"),
    ):
        add(flag, type=parse, default=default, metavar="LIST", help=f"{meaning} ({default})")
    add("--max-bytes", type=_size, default="256M", metavar="SIZE", help="the largest size (256M)")
    add(
        "--setting",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a variable for PartCCL's runs only; may be repeated",
    )
    add("--quick", action="store_true", help="times three short batches instead of five long ones")
    add("--brief", action="store_true", help="prints each series of times on one line")
    add("--one-thread", action="store_true", help="one thread drives all green contexts")
    add(
        "--timeout",
        type=_positive,
        default=10,
        metavar="SECONDS",
        help="for init or one size, after which a run counts as hung (10)",
    )
    add("--json", type=Path, metavar="FILE", help="also writes the results there")
    return parser


def _plan(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    rows = [ROWS[name] for name in arguments.rows]
    operations, types = tuple(arguments.operations), tuple(arguments.types)
    arguments.matrix = Matrix(rows, arguments.ranks, operations, types, arguments.max_bytes)
    needs_nccl = any(row.placement is not Placement.CPU for row in rows)
    if needs_nccl and not (arguments.peer or arguments.no_peer or arguments.peer_results):
        parser.error("the GPU rows need --peer or --no-peer")
    try:
        arguments.program = _file(arguments.build / "bin" / "all_reduce_perf")
        arguments.library = _file(arguments.build / "lib" / "libnccl.so.2")
    except argparse.ArgumentTypeError as error:
        parser.error(f"{error}; build first, or give --build")


def parse_arguments() -> argparse.Namespace:
    """Unless --show is given, also sets `matrix`, `program` and `library`."""
    parser = _parser()
    arguments = parser.parse_args()
    if not arguments.show:
        _plan(parser, arguments)
    if arguments.json:
        try:
            arguments.json.open("a").close()
        except OSError as error:
            parser.error(f"--json: {error}")
    return arguments
