"""The gateway beside a Java server that federates the same remote."""

import statistics
import time
from collections.abc import Callable

import java_catalogs
from loads import SECONDS, SIZES, mount, mounted, start_remote, steady_loads
from programs import Bench, Caller, Server, print_table
from traffic import ROUNDS, compared, in_turn, ratio_text

PEER_SIZES = SIZES[:2]
NAMESPACE = f"steady_{SIZES[0].reply_bytes}"


def milliseconds_to_first_load(
    bench: Bench, start: Callable[[Bench], Server], token: str, table: str
) -> float:
    times = []
    for _ in range(ROUNDS):
        with bench.briefly() as brief:
            began = time.perf_counter()
            Caller(start(brief), token).send("GET", table)
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def row(label: str, of_peer: float, of_gateway: float) -> list[str]:
    return [label, f"{of_peer:,.0f}", f"{of_gateway:,.0f}", ratio_text(of_gateway / of_peer), ""]


def measure(bench: Bench) -> None:
    remote, data = start_remote(bench, PEER_SIZES), bench.folder / "data"
    # The peer has its settings when it starts, so the gateway starts on stored ones.
    with bench.briefly() as brief:
        token = mount(brief.gateway(data), remote).token
    at_peer, at_gateway = f"/v1/namespaces/{NAMESPACE}/tables/t1", f"{mounted(NAMESPACE)}/t1"
    starts = [
        milliseconds_to_first_load(bench, start, token, table)
        for start, table in [
            (lambda brief: java_catalogs.start_peer(brief, remote), at_peer),
            (lambda brief: brief.gateway(data).server, at_gateway),
        ]
    ]
    engine = Caller(bench.gateway(data).server, token)
    engine.send("GET", at_gateway)
    peer = java_catalogs.start_peer(bench, remote)
    Caller(peer, token).send("GET", at_peer)
    time.sleep(SECONDS)
    servers = [peer, engine.server]
    idle = [server.resident_megabytes() for server in servers]

    loads = {size.label: steady_loads(size, peer, engine) for size in PEER_SIZES}
    java_catalogs.warm_up(peer, [of_peer for of_peer, _ in loads.values()])
    compilers = java_catalogs.CompilerShare(peer)
    rows = [["What", "Peer", "Floegate", "Ratio", "Ratios of the rounds"]]
    for label, traffic in loads.items():
        cells = compared(in_turn(*traffic, SECONDS), lambda run: run.cpu_per_load)
        rows.append([f"CPU for a load of {label}, µs", *cells])
    rows += [
        row("Resident after these loads, MB", *(each.resident_megabytes() for each in servers)),
        row("Resident when idle after one load, MB", *idle),
        row("From start to the first answered load, ms", *starts),
    ]
    print_table(f"Beside the `RESTCatalog` of {java_catalogs.NAME} behind its handlers", rows)
    compilers.report()
