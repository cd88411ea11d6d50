"""Runs the parts of the benchmark and prints their tables."""

import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import credentials
import crowds
import java_catalogs
import loads
import operations
import peer
import shield
import soak
from programs import Bench

import audit
import ownership

PARTS: dict[str, Callable[[Bench], None]] = {
    "loads": loads.measure,
    "crowds": crowds.measure,
    "peer": peer.measure,
    "shield": shield.measure,
    "credentials": credentials.measure,
    "ownership": ownership.measure,
    "operations": operations.measure,
    "audit": audit.measure,
    "soak": soak.measure,
}
PARTS_WITH_JAVA = {"crowds", "peer"}


def chosen(names: list[str]) -> list[str]:
    if unknown := set(names) - {*PARTS, "all"}:
        sys.exit(f"unknown part {', '.join(unknown)}; the parts are {', '.join(PARTS)}, or all")
    if "all" in names:
        return list(PARTS)
    return names or [name for name in PARTS if name != "soak"]


def succeeds(part: str) -> bool:
    """A failure is printed and not raised, so that a long run keeps its other figures."""
    began = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
            PARTS[part](Bench(Path(folder), cleanup))
    except Exception:
        traceback.print_exc()
        return False
    print(f"\n`{part}` took {time.monotonic() - began:.0f} s.", file=sys.stderr)
    return True


def main() -> None:
    # Installing is a step of its own, because the parts run without a network.
    if sys.argv[1:2] == ["--install"]:
        if PARTS_WITH_JAVA.intersection(chosen(sys.argv[2:])):
            java_catalogs.install()
        return
    if failed := [name for name in chosen(sys.argv[1:]) if not succeeds(name)]:
        sys.exit(f"\nFAILED: {', '.join(failed)}")


if __name__ == "__main__":
    main()
