"""Whether memory stays flat over ten minutes of full load."""

import itertools
import random
import time

from loads import READ_MOUNT, SIZES, mount, mounted, start_remote
from programs import Bench, print_table, shortened
from tables import property_commit
from traffic import Traffic, spread

SAMPLES, SAMPLE_SECONDS = 10, shortened(60)
COMMIT_PAUSE_SECONDS = 0.02


def measure(bench: Bench) -> None:
    admin = bench.gateway()
    # nginx refuses a POST to a file, so a commit is turned into a GET of it.
    engine = mount(admin, start_remote(bench, SIZES, "error_page 405 =200 $uri;"))
    writer = admin.new_client("writer", [READ_MOUNT | {"role": "write"}])
    loads = [
        load
        for size in SIZES
        for kind, count in [("steady", size.tables), ("changing", size.changing_tables)]
        for load in spread(mounted(f"{kind}_{size.reply_bytes}"), count)
    ]
    random.Random(0).shuffle(loads)
    tables, gateway, commits = itertools.cycle(path for path, _ in loads), engine.server, 0
    rows = [["Seconds", "Resident, MB", "Peak so far, MB", "Commits so far"]]
    with Traffic(gateway, engine.token, loads).running() as wrk:
        began = time.monotonic()
        for due in range(SAMPLE_SECONDS, (SAMPLES + 1) * SAMPLE_SECONDS, SAMPLE_SECONDS):
            while time.monotonic() < began + due:
                writer.send("POST", next(tables), property_commit(commits))
                commits += 1
                time.sleep(COMMIT_PAUSE_SECONDS)
            figures = [due, gateway.resident_megabytes(), gateway.peak_megabytes(), commits]
            rows.append([f"{figure:,.0f}" for figure in figures])
        run = wrk.stop()
    print_table(f"A soak of {run.replies:,} loads of all sizes, with {run.errors} errors", rows)
    run.without_errors()
