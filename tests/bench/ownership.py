"""What a commit and a move cost, and whether the registry's size matters."""

import itertools
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from programs import Bench, Caller, Server, milliseconds, print_table
from tables import SCHEMA, property_commit, small_reply

from rig import registry

TABLES = "/v1/far/namespaces/sales/tables"
REGISTRY_SIZES = [1_000, 1_000_000]
TURNS = itertools.count()


def append(engine: Caller, table: str) -> None:
    snapshot = {"snapshot-id": next(TURNS), "manifest-list": "s3://lake/list.avro"}
    updates = [{"action": "add-snapshot", "snapshot": snapshot}]
    engine.send("POST", table, {"requirements": [], "updates": updates})


def connect(admin: Caller, remote: Server) -> Caller:
    admin.put("remotes/far", {"kind": "rest", "uri": remote.url, "writer": {"type": "none"}})
    return admin.new_client("engine", [{"role": "write", "catalog": "far"}])


def trace_commits(bench: Bench, remote: Server) -> list[list[str]]:
    """Counts from the system calls between a commit's arrival and its answer."""
    engine, log = connect(bench.gateway(), remote), bench.folder / "strace.log"
    append(engine, f"{TABLES}/warm")
    calls = "trace=fsync,fdatasync,recvfrom,writev,sendto"
    strace = [
        "strace",
        "-f",
        "-qq",
        "-s12",
        "-e",
        calls,
        "-o",
        str(log),
        "-p",
        str(engine.server.pid),
    ]
    with subprocess.Popen(strace) as tracer:
        for _ in range(20):
            # Lets the tracer attach, and the last commit's record reach the disk.
            time.sleep(0.3)
            append(engine, f"{TABLES}/warm")
        tracer.terminate()
    commits = re.findall(r'"POST /v1/far(.*?)writev[^\n]*"HTTP/1.1 200', log.read_text(), re.DOTALL)
    sent = [len(re.findall(r'"(?:POST|GET) /v1/', commit)) for commit in commits]
    syncs = [commit.split('"POST /v1/')[0].count("sync(") for commit in commits]
    return [
        ["A warm commit: calls to the remote", f"{statistics.median(sent):.0f}"],
        ["A warm commit: disk syncs before the call", f"{statistics.median(syncs):.0f}"],
    ]


def time_moves(bench: Bench) -> list[list[str]]:
    admin = bench.gateway()
    for name in ["old", "new"]:
        admin.put(f"remotes/{name}", {"kind": "local"})
    engine = admin.new_client("engine", [{"role": "manage", "catalog": "old"}])
    engine.send("POST", "/v1/old/namespaces", {"namespace": ["sales"]})
    tables = "/v1/old/namespaces/sales/tables"
    for number in range(1000):
        engine.send("POST", tables, {"name": f"t{number}", "schema": SCHEMA})

    def beside_a_writer(arguments: str) -> tuple[float, float]:
        """The seconds that the command took, and the longest that a commit did meanwhile."""
        with ThreadPoolExecutor(1) as pool:
            began, longest = time.perf_counter(), 0.0
            command = pool.submit(admin.command, arguments)
            while not command.done():
                sent = time.perf_counter()
                engine.send("POST", f"{tables}/t0", property_commit(next(TURNS)))
                longest = max(longest, time.perf_counter() - sent)
                time.sleep(0.005)
            command.result()
        return time.perf_counter() - began, longest

    one = beside_a_writer("table move old:sales.t0 new:sales.t0")
    admin.command("table move new:sales.t0 old:sales.t0")
    whole = beside_a_writer("table move --namespace old:sales new:sales")
    job = admin.json("GET", "/admin/v1/moves?page-size=1")["items"][0]
    return [
        ["Moving one table", f"{one[0]:.1f} s"],
        ["The slowest commit meanwhile", f"{one[1] * 1000:.0f} ms"],
        [f"Moving a namespace of {job['moved']:,} tables", f"{whole[0]:.1f} s"],
        ["The longest that any of them held its writers", f"{job['longest-hold-ms']} ms"],
    ]


def registry_calls(bench: Bench, remote: Server, size: int) -> dict[str, Callable[[], object]]:
    # A first gateway makes the database, which is filled while that one has nothing to do.
    data = bench.folder / f"registry-{size}"
    bench.gateway(data).send("GET", "/readyz")
    tables = ((f"t{n}", f"t{n}", f"s3://lake/sales/t{n}") for n in range(size))
    registry.fill(data / "floegate.db", "far", "sales", tables)
    admin = bench.gateway(data)
    engine = connect(admin, remote)
    # A step that shares no factor with the size visits every table, far from the last.
    known = (f"t{turn * 7919 % size}" for turn in itertools.count())
    lookup = "/admin/v1/tables?remote=far&namespace=sales&name="
    return {
        "A table's first load": lambda: engine.send("GET", f"{TABLES}/{next(known)}"),
        "A warm commit": lambda: append(engine, f"{TABLES}/{next(known)}"),
        "A new table's first commit": lambda: append(engine, f"{TABLES}/new{next(TURNS)}"),
        "Looking up a place": lambda: admin.send("GET", lookup + next(known)),
        "A page of 100 tables": lambda: admin.send("GET", "/admin/v1/tables?page-size=100"),
    }


def measure(bench: Bench) -> None:
    reply = small_reply("${table}")
    remote = bench.file_remote(f"location ~ /tables/(?<table>.+) {{ return 200 '{reply}'; }}")
    figures = [*trace_commits(bench, remote), *time_moves(bench)]
    print_table("Commits and moves", [["What", "Result"], *figures])

    small, large = (registry_calls(bench, remote, size) for size in REGISTRY_SIZES)
    rows = [["Call", *(f"{size:,} tables, ms" for size in REGISTRY_SIZES), "Ratio"]]
    for name in small:
        rounds = [[milliseconds(calls[name], 50) for calls in (small, large)] for _ in range(9)]
        times = [f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True)]
        rows.append([name, *times, f"{statistics.median(b / a for a, b in rounds):.2f}"])
    print_table("The registry", rows)
