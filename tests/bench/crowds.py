"""Many callers on one table: what they cost the gateway and the remote, and what they see."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import java_catalogs
from loads import SIZES, both_ways, mount, mounted, start_proxy, start_remote, steady_loads
from programs import DRIVER_CORE, Bench, Caller, print_table, shortened
from stand_in import LOAD_COUNT, Behaviour, version_in
from tables import write_metadata
from traffic import Traffic, compared, in_turn

SIZE, CROWD, SECONDS = SIZES[1], 128, shortened(2)
COMMIT_PAUSE_SECONDS = 0.15


def on_one_table(traffic: Traffic) -> Traffic:
    return replace(traffic, loads=traffic.loads[:1], callers=64)


def asking_for_gzip(traffic: Traffic) -> Traffic:
    loads = [(path, {"Accept-Encoding": "gzip"}) for path, _ in traffic.loads]
    return replace(traffic, loads=loads)


def knowing_the_etags(traffic: Traffic) -> Traffic:
    caller = Caller(traffic.server, traffic.token)
    loads = [(path, {"If-None-Match": caller.etag(path)}) for path, _ in traffic.loads]
    return replace(traffic, loads=loads)


def cpu_with_etags(bench: Bench) -> None:
    remote = start_remote(bench, [SIZE], "etag on;")
    proxy = start_proxy(bench, remote, SIZE, "gzip on; gzip_types application/json;")
    plain = steady_loads(SIZE, proxy, mount(bench.gateway(), remote))
    cases = {
        "64 callers on one table": [*map(on_one_table, plain)],
        f"{SIZE.tables} tables": [*plain],
        f"{SIZE.tables} tables, with gzip": [*map(asking_for_gzip, plain)],
        f"{SIZE.tables} tables, with `If-None-Match`": [*map(knowing_the_etags, plain)],
    }
    rows = [["Loads", "nginx, µs", "Floegate, µs", "Ratio", "Ratios of the rounds", "Bytes sent"]]
    for label, (at_nginx, at_gateway) in cases.items():
        rounds = in_turn(at_nginx, at_gateway, SECONDS)
        sent = " and ".join(f"{run.reply_bytes // run.replies:,}" for run in rounds[-1])
        rows.append([label, *compared(rounds, lambda run: run.cpu_per_load), sent])
    print_table(f"CPU for one load of {SIZE.label}, from a remote with ETags", rows)


def crowd_beside_commits(bench: Bench, etags: bool) -> list[str]:
    remote = bench.stand_in(Behaviour(delay_seconds=0.1, etags=etags))
    engine, direct = mount(bench.gateway(), remote), Caller(remote, "")
    deadline, committed = time.monotonic() + shortened(5), 0

    def keep_loading() -> list[bool]:
        """For each load, whether it missed a commit."""
        caller, missed = Caller(engine.server, engine.token), []
        while time.monotonic() < deadline:
            due = committed
            missed.append(version_in(caller.send("GET", f"{mounted('db')}/t1")) < due)
        return missed

    with ThreadPoolExecutor(CROWD) as pool:
        callers = [pool.submit(keep_loading) for _ in range(CROWD)]
        while time.monotonic() < deadline:
            committed = version_in(direct.send("POST", "/v1/namespaces/db/tables/t1"))
            time.sleep(COMMIT_PAUSE_SECONDS)
    missed = [each for caller in callers for each in caller.result()]
    if any(missed):
        raise RuntimeError(f"{sum(missed)} of {len(missed)} loads missed a finished commit")
    calls = direct.json("GET", LOAD_COUNT)
    figures = [f"{len(missed):,}", f"{calls:,}", f"{len(missed) / calls:.1f}", str(committed)]
    return ["with ETags" if etags else "without ETags", *figures, str(sum(missed))]


def slow_remote(bench: Bench) -> None:
    head = ["Remote", "Loads", "Remote calls", "Ratio", "Direct commits", "Loads that missed one"]
    rows = [crowd_beside_commits(bench, etags) for etags in (False, True)]
    print_table(f"{CROWD} callers on one table of a remote that takes 100 ms", [head, *rows])


def real_catalog(bench: Bench) -> None:
    """The catalog has its core to itself both ways, so the gateway shares the callers' core."""
    catalog = java_catalogs.start_catalog(bench)
    engine, owner = mount(bench.gateway_on(DRIVER_CORE), catalog), Caller(catalog, "")
    crowds = {}
    for size in SIZES[:2]:
        namespace = f"db_{size.reply_bytes}"
        file = write_metadata(bench.folder / namespace, size.reply_bytes)
        owner.send("POST", "/v1/namespaces", {"namespace": [namespace]})
        table = {"name": "t1", "metadata-location": file}
        owner.send("POST", f"/v1/namespaces/{namespace}/register", table)
        ways = both_ways(catalog, engine, namespace, 1)
        crowds[size.label] = [replace(traffic, callers=CROWD) for traffic in ways]
    java_catalogs.warm_up(catalog, [direct for direct, _ in crowds.values()])
    compilers = java_catalogs.CompilerShare(catalog)
    rows = [["Table", "Directly", "Through Floegate", "Ratio", "Ratios of the rounds"]]
    for label, (direct, through) in crowds.items():
        rounds = in_turn(direct, through, SECONDS)
        rows.append([label, *compared(rounds, lambda run: run.replies / run.seconds)])
    server = f"the reference server of {java_catalogs.NAME}"
    print_table(f"Loads per second for {CROWD} callers on one table of {server}", rows)
    compilers.report()


def measure(bench: Bench) -> None:
    bench.each_alone(cpu_with_etags, slow_remote, real_catalog)
