"""Runs the parts of the benchmark and prints their tables."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import credentials
import loads
import operations
from programs import Bench

import audit
import ownership

PARTS: dict[str, Callable[[Bench], None]] = {
    "loads": loads.measure,
    "credentials": credentials.measure,
    "ownership": ownership.measure,
    "operations": operations.measure,
    "audit": audit.measure,
}


def main() -> None:
    names = sys.argv[1:] or list(PARTS)
    if unknown := set(names) - set(PARTS):
        sys.exit(f"unknown part {', '.join(unknown)}; the parts are {', '.join(PARTS)}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
            PARTS[name](Bench(Path(folder), cleanup))


if __name__ == "__main__":
    main()
