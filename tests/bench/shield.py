"""Whether a hung remote, huge tables or a greedy principal harm anyone else."""

import statistics
import time

from loads import READ_MOUNT, SIZES, mount, mounted, start_remote
from programs import Bench, Caller, print_table, shortened
from stand_in import NEVER, Behaviour
from traffic import Run, Traffic, spread

HUNG_CALLERS, FLOODING_CALLERS, HUGE_CALLERS = 300, 200, 100
# Longer than a remote's default timeout, so that a round sees the waits and then the failures.
HUNG_SECONDS = shortened(24)
QUIET_SECONDS = shortened(6)
MEMORY_LIMIT_MEGABYTES = 1000
MEMORY_SAMPLES = 6


def beside(traffic: Traffic, disturbance: Traffic, seconds: int) -> tuple[Run, Run]:
    """Only the disturbance may get errors."""
    with disturbance.running() as disturbing:
        return traffic.run(seconds), disturbing.stop()


def hung_remote(bench: Bench) -> None:
    size, admin = SIZES[0], bench.gateway()
    engine = mount(admin, start_remote(bench, [size]))
    hung = bench.stand_in(Behaviour(delay_seconds=NEVER))
    admin.put("remotes/hung", {"kind": "rest", "uri": hung.url, "reader": {"type": "none"}})
    unlucky = admin.new_client("unlucky", [{"role": "read", "catalog": "hung"}])
    loads = spread(mounted(f"steady_{size.reply_bytes}"), size.tables)
    Traffic(engine.server, engine.token, loads).run(1)
    healthy = Traffic(engine.server, engine.token, loads, callers=5, pause_milliseconds=10)
    # Like an engine, each waits about a second before it tries again.
    loads = spread("/v1/hung/namespaces/db/tables", 1000)
    waiting = Traffic(engine.server, unlucky.token, loads, HUNG_CALLERS, pause_milliseconds=1000)

    alone, disturbed, failures = [healthy.run(QUIET_SECONDS)], [], 0
    for _ in range(2):
        run, of_waiting = beside(healthy, waiting, HUNG_SECONDS)
        disturbed.append(run)
        failures += of_waiting.errors
        alone.append(healthy.run(QUIET_SECONDS))
    rows = [["The other remote", "Loads a second", "p99, ms", "Ratio", "p99 of the rounds"]]
    usual = statistics.median(run.p99_milliseconds for run in alone)
    hung_label = f"hung, with {HUNG_CALLERS} callers, who got {failures:,} errors"
    for label, runs in [("not called", alone), (hung_label, disturbed)]:
        pace = statistics.median(run.replies / run.seconds for run in runs)
        p99 = statistics.median(run.p99_milliseconds for run in runs)
        each = ", ".join(f"{run.p99_milliseconds:.2f}" for run in runs)
        rows.append([label, f"{pace:.0f}", f"{p99:.2f}", f"{p99 / usual:.2f}", each])
    print_table("Loads from a healthy remote", rows)


def load_huge_tables(bench: Bench, chunked: bool) -> tuple[list[str], Run]:
    remote = bench.stand_in(Behaviour(reply_bytes=50_000_000, chunked=chunked))
    engine = mount(bench.gateway(), remote)
    gateway = engine.server
    kinds = [spread(mounted(namespace), HUGE_CALLERS) for namespace in ("steady", "changing")]
    loads = [load for pair in zip(*kinds, strict=True) for load in pair]
    resident = []
    with Traffic(gateway, engine.token, loads, HUGE_CALLERS).running() as wrk:
        for _ in range(MEMORY_SAMPLES):
            time.sleep(shortened(5))
            resident.append(f"{gateway.resident_megabytes():,.0f}")
            # A cap would have ended it here, and going on could exhaust the machine.
            if gateway.peak_megabytes() > MEMORY_LIMIT_MEGABYTES:
                break
        run = wrk.stop()
    Caller(gateway, "").send("GET", "/readyz")
    peak = gateway.peak_megabytes()
    verdict = "under" if peak <= MEMORY_LIMIT_MEGABYTES else "OVER"
    cells = [", ".join(resident), f"{peak:,.0f}, {verdict} 1 GB"]
    cells += [f"{run.replies - run.error_replies:,}", f"{run.errors:,}", "yes"]
    return ["chunked" if chunked else "with a length", *cells], run


def huge_tables(bench: Bench) -> None:
    resident = f"Resident every {shortened(5)} s, MB"
    rows, runs = [["The remote's replies", resident, "Peak, MB", "Loads", "Errors", "Alive"]], []
    for chunked in (False, True):
        with bench.briefly() as brief:
            cells, run = load_huge_tables(brief, chunked)
        rows.append(cells)
        runs.append(run)
    title = f"{HUGE_CALLERS} callers on {2 * HUGE_CALLERS} tables of 50 MB, half of which change"
    print_table(f"{title}. No cap is enforced: the peak is compared with 1 GB", rows)
    for run in runs:
        run.without_errors()


def greedy_principal(bench: Bench) -> None:
    remote, admin = bench.stand_in(Behaviour(delay_seconds=0.1)), bench.gateway()
    engine = mount(admin, remote, {"limits": {"concurrency": 8}})
    greedy = admin.new_client("greedy", [READ_MOUNT])
    light = Traffic(engine.server, engine.token, spread(mounted("few"), 10), 2, 20)
    flood = Traffic(engine.server, greedy.token, spread(mounted("many"), 1000), FLOODING_CALLERS)
    alone = light.run(shortened(4))
    # Even a short trial must outlast a wait behind the whole flood.
    flooded, of_flood = beside(light, flood, max(4, shortened(10)))
    served = f"{(of_flood.replies - of_flood.error_replies) / of_flood.seconds:.0f}"
    rows = [
        ["Another principal", "Loads", "p99, ms", "The other's loads a second", "Its errors"],
        ["none", str(alone.replies), f"{alone.p99_milliseconds:,.0f}", "", ""],
        [
            f"with {FLOODING_CALLERS} callers",
            *(str(flooded.replies), f"{flooded.p99_milliseconds:,.0f}"),
            *(served, f"{of_flood.errors:,}"),
        ],
    ]
    print_table("A light caller at a remote that takes 100 ms and 8 calls at once", rows)


def measure(bench: Bench) -> None:
    bench.each_alone(hung_remote, greedy_principal, huge_tables)
