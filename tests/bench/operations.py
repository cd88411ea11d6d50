"""The time that one call takes through each interface, in a small and a large installation."""

import os
import time
from collections import defaultdict

import admin_calls
import platform_calls
import rest_calls
from installation import install
from interfaces import commands
from programs import Bench, print_table, shortened
from stopwatch import ROUTES, Stopwatch

SCALES = [100, 1000 * shortened(10)]
# A series of calls is repeated until it has reached either.
REPEATS, SECONDS = shortened(30), 0.7
# They run until they are stopped. `peer` times a start.
SERVING_COMMANDS = {"serve", "demo"}
# The first waits for a person at an issuer, and the second forgets what that person did.
PERSONAL_COMMANDS = {"login", "logout"}


def time_all(bench: Bench, scale: int) -> dict[tuple[str, str], float]:
    with bench.briefly() as brief:
        site, watch = install(brief, scale), Stopwatch()
        for series in [*rest_calls.ALL, *admin_calls.ALL, *platform_calls.ALL]:
            deadline = time.monotonic() + SECONDS
            for _ in range(1 + REPEATS):
                series(site, watch)
                if time.monotonic() > deadline:
                    break
    return watch.milliseconds()


def measure(bench: Bench) -> None:
    small, large = (time_all(bench, scale) for scale in SCALES)
    groups = defaultdict(list)
    for call in sorted(large, key=large.__getitem__, reverse=True):
        groups[call[0]].append(call)
    rows = [["What", "Calls", "The slowest", *(f"Scale {scale:,}" for scale in SCALES)]]
    for group in dict.fromkeys(group for group, _ in large):
        calls = groups[group]
        for call in calls if os.environ.get("FLOEGATE_BENCH_EACH_CALL") else calls[:1]:
            times = [f"{column[call]:,.2f}" for column in (small, large)]
            operation, comma, variant = call[1].partition(",")
            rows.append([group, str(len(calls)), f"`{operation}`{comma}{variant}", *times])
    print_table("Milliseconds for one call", rows)
    timed = {label.split(",")[0] for _, label in large}
    print("\nLeft out, since they need a person: `login`, `logout`, the console's OIDC login.")
    if missed := {*ROUTES, *commands()} - timed - SERVING_COMMANDS - PERSONAL_COMMANDS:
        print(f"\nNot timed: {', '.join(sorted(missed))}.")
