"""What searching, exporting and adding to the audit log cost, in a small log and in a large one."""

import base64
import hmac
import itertools
import os
import random
import sqlite3
import statistics
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import lru_cache, partial
from operator import itemgetter
from pathlib import Path

import loads
from programs import Bench, Caller, milliseconds, print_table

SMALL, LARGE = 100_000, int(os.environ.get("FLOEGATE_BENCH_RECORDS", 10_000_000))
# One step's lines take 300 MB, here and in the inbox.
RECORDS_IN_STEP, RECORDS_IN_ROW = 500_000, 50
# The same in both logs, so that an hour holds as many records in each.
MICROS_BETWEEN_RECORDS = 250_000
HOUR_MICROS = 3_600_000_000
# CSV and `verify` would take minutes for the whole of the large log, so they read its newest part.
ENTRIES_IN_SLOW_PASS = int(os.environ.get("FLOEGATE_BENCH_PASS_ENTRIES", 1_000_000))
# Each spans three merges of the index.
LOAD_ROUNDS, LOAD_SECONDS = 3, 6

TABLES, PRINCIPALS = 1000, 200
REMOTES = ["polaris", "glue", "unity", "legacy"]
ENGINES = ["Apache Spark 4.1.4, Apache Iceberg 1.12.0", "PyIceberg/0.12.0", "duckdb/v1.5.5"]
# Of 100,000 requests: the operation, its status and how many there are.
MIX = [
    ("loadTable", 200, 58_000),
    ("loadTable", 304, 12_000),
    ("loadTable", 403, 400),
    ("loadTable", 404, 600),
    ("reportMetrics", 204, 14_000),
    ("tableExists", 204, 4_000),
    ("listTables", 200, 4_000),
    ("getConfig", 200, 2_875),
    ("updateTable", 200, 3_900),
    ("updateTable", 409, 200),
    ("updateTable", 500, 5),
    ("createTable", 200, 20),
]
WRITES = {"updateTable", "createTable"}
VENDING_SHARE = 0.4
FAILURES = {
    403: ("denied", "ForbiddenException"),
    404: ("failed", "NoSuchTableException"),
    409: ("failed", "CommitFailedException"),
    500: ("unknown", "CommitStateUnknownException"),
}


def uuid_text(bits: int) -> str:
    digits = f"{bits:032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


@lru_cache(maxsize=4)
def second_text(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def time_text(micros: int) -> str:
    return f"{second_text(micros // 1_000_000)}.{micros % 1_000_000:06}Z"


def zipf(count: int) -> list[float]:
    """Cumulative weights by which the nth is chosen 1/n as often as the first."""
    return list(itertools.accumulate(1 / rank for rank in range(1, count + 1)))


class Table:
    """Fields are kept as JSON text, because `json.dumps` would be slower than the gateway."""

    def __init__(self, rank: int) -> None:
        self.id = uuid_text(random.Random(rank).getrandbits(128))
        self.remote, self.name = REMOTES[rank % len(REMOTES)], f"table_{rank}"
        self.catalog, self.schema = ("research" if rank % 10 == 9 else "main"), f"team_{rank % 25}"
        self.location = f"s3://{self.remote}/{self.schema}/{self.name}"
        self.version, self.snapshot, self.metadata = 0, "null", "null"
        named = f'"catalog":"{self.catalog}","namespace":["{self.remote}","{self.schema}"]'
        place = f'"place":{{"remote":"{self.remote}","namespace":["{self.schema}"]'
        served = (
            f'"grant":"{self.schema}","remote":"{self.remote}","login":{{"name":"writer",'
            '"type":"client-credentials","acts-as-caller":false,"client-id":"floegate"}'
        )
        self.refused = f'{named},"table":"{self.name}",{place},"name":"{self.name}"}}'
        self.missing = f"{self.refused},{served}"
        self.found = f'{self.refused},"table-id":"{self.id}",{served}'
        self.listed = f'{named},"table":null,{place}}},{served}'


def principal(rank: int) -> str:
    return f"user:corp/person{rank}" if rank % 2 else f"client:job{rank}"


def caller_fields(rank: int) -> str:
    """Every second one is a person, who comes through Trino."""
    fields = f'"principal":"{principal(rank)}","groups":["team_{rank % 25}"]'
    if rank % 2:
        return f'{fields},"actor":"client:trino","source":"10.0.0.1","engine":"Trino 483"'
    return f'{fields},"source":"10.0.1.{rank}","engine":"{ENGINES[rank % len(ENGINES)]}"'


class History:
    """Requests up to now. A short history is the beginning of a long one, but for its times."""

    def __init__(self, records: int) -> None:
        self.chance = random.Random(0)
        self.began = self.now = time.time_ns() // 1000 - records * MICROS_BETWEEN_RECORDS
        self.tables = [Table(rank) for rank in range(TABLES)]
        self.callers = [caller_fields(rank) for rank in range(PRINCIPALS)]
        self.first_request_id = ""

    def inbox_rows(self, records: int) -> list[tuple[str, str]]:
        choices = partial(self.chance.choices, k=records)
        requests = zip(
            choices(MIX, [share for *_, share in MIX]),
            choices(self.callers, cum_weights=zipf(PRINCIPALS)),
            choices(self.tables, cum_weights=zipf(TABLES)),
            strict=True,
        )
        rows = []
        while row := list(itertools.islice(requests, RECORDS_IN_ROW)):
            entries = [self.entries(kind[0], kind[1], caller, table) for kind, caller, table in row]
            rows.append((f"{self.now:016x}", "\n".join(entries)))
        return rows

    def entries(self, operation: str, status: int, caller: str, table: Table) -> str:
        bits = self.chance.getrandbits
        self.now += MICROS_BETWEEN_RECORDS
        arrived, in_gateway, at_remote = self.now - bits(17), 40 + bits(8), 5000 + bits(15)
        request_id = uuid_text(
            arrived // 1000 << 80 | 7 << 76 | bits(12) << 64 | 2 << 62 | bits(62)
        )
        self.first_request_id = self.first_request_id or request_id

        subject, result = table.found, f'"status":{status},"outcome":"ok"'
        if status in FAILURES:
            outcome, error = FAILURES[status]
            result = f'"status":{status},"outcome":"{outcome}","error":"{error}"'
            subject = {403: table.refused, 404: table.missing}.get(status, subject)
        elif operation == "listTables":
            subject = table.listed
        elif operation == "getConfig":
            subject = f'"catalog":"{table.catalog}"'
        elif operation == "loadTable" and status == 200 and self.chance.random() < VENDING_SHARE:
            result += self.credential(table)
        if status != 403 and operation != "getConfig":
            result += f',"remote-request-id":"{uuid_text(bits(128))}","remote-micros":{at_remote}'

        request = (
            f'"request-id":"{request_id}",{caller},"operation":"{operation}",{subject},'
            f'"gateway-micros":{in_gateway}'
        )
        answer = f'"time":"{time_text(arrived + in_gateway + at_remote)}",{request},{result}'
        if operation not in WRITES:
            return f"{{{answer}}}"
        asked, done = self.commit(table, status == 200)
        intent = f'"time":"{time_text(arrived + in_gateway)}",{request},"outcome":"unknown"'
        return f'{{{intent},{asked},"stage":"intent"}}\n{{{answer},{done},"stage":"conclusion"}}'

    def credential(self, table: Table) -> str:
        expiry = second_text(self.now // 1_000_000 + 3600)
        return (
            f',"credential":{{"by":"mint","access":"read","scope":["{table.location}/"],'
            f'"expires-at":"{expiry}Z","fingerprint":"ASIA{self.chance.getrandbits(64):016X}"}}'
        )

    def commit(self, table: Table, happens: bool) -> tuple[str, str]:
        """The `versions` of its intent and of its conclusion."""
        snapshot, file = str(self.chance.getrandbits(63)), uuid_text(self.chance.getrandbits(128))
        versions = f'"versions":{{"snapshot-before":{table.snapshot},"snapshot-after":{snapshot}'
        if not happens:
            return f"{versions}}}", f"{versions}}}"
        metadata = f'"{table.location}/metadata/{table.version:05}-{file}.metadata.json"'
        done = f'{versions},"metadata-before":{table.metadata},"metadata-after":{metadata}}}'
        table.version, table.snapshot, table.metadata = table.version + 1, snapshot, metadata
        return f"{versions}}}", done

    def filters(self) -> dict[str, dict[str, str]]:
        table = self.tables[20]
        name = {"namespace": f"{table.remote}\x1f{table.schema}", "table": table.name}
        return {
            "none": {},
            "request-id": {"request-id": self.first_request_id},
            "principal, common": {"principal": principal(0)},
            "principal, rare": {"principal": principal(PRINCIPALS - 1)},
            "actor": {"actor": "client:trino"},
            "operation, common": {"operation": "loadTable"},
            "operation, rare": {"operation": "createTable"},
            "table-id": {"table-id": table.id},
            "table name": {"catalog": table.catalog, **name},
            "catalog": {"catalog": "research"},
            "remote": {"remote": REMOTES[-1]},
            "outcome, denied": {"outcome": "denied"},
            "outcome, unknown": {"outcome": "unknown"},
            "the oldest hour": {
                "since": time_text(self.began),
                "until": time_text(self.began + HOUR_MICROS),
            },
            "a principal with no record": {"principal": "client:nobody"},
        }


class Log:
    def __init__(self, bench: Bench, records: int) -> None:
        self.folder, self.records, self.history = bench.folder, records, History(records)
        self.data = Path(tempfile.mkdtemp(dir=bench.folder))
        with self.gateway():
            empty = self.used_bytes()
        self.fill_cpu_seconds = self.fill()
        self.bytes = self.used_bytes() - empty
        with self.gateway() as admin:
            self.check_fill(admin)
            add_settings(admin)

    @contextmanager
    def gateway(self) -> Iterator[Caller]:
        with ExitStack() as cleanup:
            yield Bench(self.folder, cleanup).gateway(self.data)

    def number(self, query: str) -> int:
        with closing(sqlite3.connect(self.data / "floegate.db", timeout=60)) as database:
            return int(database.execute(query).fetchone()[0])

    def used_bytes(self) -> int:
        """Without free pages, most of which the inbox left."""
        pages = self.number("PRAGMA page_count") - self.number("PRAGMA freelist_count")
        return pages * self.number("PRAGMA page_size")

    def tagged(self, rows: list[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
        """As a gateway marks what it has put there."""
        key = hmac.digest(
            base64.b64decode((self.data / "secret-key").read_text()), b"tags", "sha256"
        )
        return (
            (name, hmac.digest(key, text.encode(), "sha256").hex(), text) for name, text in rows
        )

    def fill(self) -> float:
        """Has gateways chain and index the history from their inbox. Gives their CPU seconds."""
        steps = (
            self.history.inbox_rows(min(RECORDS_IN_STEP, self.records - done))
            for done in range(0, self.records, RECORDS_IN_STEP)
        )
        is_busy = (
            "SELECT EXISTS (SELECT 1 FROM audit_inbox UNION ALL SELECT 1 FROM audit_unindexed)"
        )
        rows, spent = next(steps), 0.0
        while rows:
            with closing(sqlite3.connect(self.data / "floegate.db")) as database:
                # A journal would write each step twice, and a failed run starts over anyway.
                database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                database.executemany(
                    "INSERT INTO audit_inbox (id, tag, entries) VALUES (?, ?, ?)", self.tagged(rows)
                )
                database.commit()
                database.execute("PRAGMA journal_mode = WAL")
            with self.gateway() as admin:
                rows = next(steps, [])
                while self.number(is_busy):
                    # Also fails if the gateway has ended.
                    admin.send("GET", "/healthz")
                    time.sleep(0.1)
                spent += admin.server.cpu_seconds()
        return spent

    def check_fill(self, admin: Caller) -> None:
        if page(admin, "audit", {"operation": "findForeignEntry"}):
            raise RuntimeError("the gateway could not read some of the generated entries")
        if last_entry(admin) < self.records:
            raise RuntimeError("the log has fewer entries than it was given")


def add_settings(admin: Caller) -> None:
    """The names that the history uses and a grant for each principal, for `reach` to go through."""
    for remote in REMOTES:
        admin.put(f"remotes/{remote}", {"kind": "local"})
    mounts = [{"path": [remote], "remote": remote} for remote in REMOTES]
    for catalog in ["main", "research"]:
        admin.put(f"catalogs/{catalog}", {"mounts": mounts})
    for rank in range(PRINCIPALS):
        scope = {"catalog": "main", "namespace": [Table(rank).remote, Table(rank).schema]}
        admin.put(f"clients/job{rank}", {})
        admin.put(f"grants/job{rank}", {"grantee": f"client:job{rank}", "role": "read", **scope})


def last_entry(admin: Caller) -> int:
    return int(admin.json("GET", "/admin/v1/audit/status")["last"])


def page(admin: Caller, route: str, query: dict[str, str]) -> list[object]:
    return list(admin.json("GET", path_of(route, query))["items"])


def path_of(route: str, query: dict[str, str]) -> str:
    return f"/admin/v1/{route}?{urllib.parse.urlencode(query)}"


def alternating_milliseconds(asked: list[tuple[Caller, str]]) -> list[float]:
    """Takes turns, so that a slow moment of the machine falls on all alike."""
    rounds = [
        [milliseconds(partial(admin.send, "GET", path), 5) for admin, path in asked]
        for _ in range(5)
    ]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def compare_pages(small: Log, large: Log) -> None:
    sizes = [f"{log.records:,}, ms" for log in (small, large)]
    rows = [["Filter", *sizes, "Ratio", "Records in the page", "Ratio for as many records"]]
    with small.gateway() as few, large.gateway() as many:
        for label, in_small in small.history.filters().items():
            in_large = large.history.filters()[label]
            counts = [len(page(few, "audit", in_small)), len(page(many, "audit", in_large))]
            # For a rare value, the small log has less than a page.
            as_many = in_large | {"page-size": str(max(1, counts[0]))}
            asked = [(few, in_small), (many, in_large), (many, as_many)]
            base, whole, cut = alternating_milliseconds(
                [(admin, path_of("audit", query)) for admin, query in asked]
            )
            times = [f"{base:,.1f}", f"{whole:,.1f}", f"{whole / base:.2f}"]
            rows.append([label, *times, f"{counts[0]} and {counts[1]}", f"{cut / base:.2f}"])
    print_table("The first page of an audit search, by the records in the log", rows)


def compare_reports(logs: list[Log]) -> None:
    rows = [["Report", "Period", "Records in the log", "ms", "Rows"]]
    for log in logs:
        history = log.history
        starts = {"the last hour": history.now - HOUR_MICROS, "the whole log": history.began}
        with log.gateway() as admin:
            for report, (period, since) in itertools.product(["usage", "reach"], starts.items()):
                query = history.filters()["table name"] | {"since": time_text(since)}
                began = time.perf_counter()
                count = len(page(admin, f"audit/{report}", query))
                spent = (time.perf_counter() - began) * 1000
                rows.append([report, period, f"{log.records:,}", f"{spent:,.0f}", str(count)])
    print_table(
        "One call for a report on one table", [rows[0], *sorted(rows[1:], key=itemgetter(0, 1))]
    )


def export(admin: Caller, after: int, file_format: str) -> int:
    """Reads an export, and gives the number of its lines."""
    path = path_of("audit/export", {"format": file_format, "after": str(after)})
    admin.connection.request("GET", path, headers={"Authorization": f"Bearer {admin.token}"})
    reply = admin.connection.getresponse()
    if reply.status != 200:
        raise RuntimeError(f"{path}: {reply.status} {reply.read()[:300]!r}")
    return sum(chunk.count(b"\n") for chunk in iter(partial(reply.read, 1 << 20), b""))


def verify(admin: Caller, after: int) -> int:
    """Gives the number of entries that were checked."""
    verdict = admin.json("GET", path_of("audit/verify", {"after": str(after)}))
    if not verdict["ok"]:
        raise RuntimeError(f"the log does not verify: {verdict}")
    return int(verdict["last"] - verdict["first"] + 1)


def peak_megabytes(admin: Caller) -> float:
    status = Path(f"/proc/{admin.server.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def compare_passes(logs: list[Log]) -> None:
    passes: list[tuple[str, Callable[[Caller, int], int], int]] = [
        ("export, JSON Lines", partial(export, file_format="jsonl"), sys.maxsize),
        ("export, CSV", partial(export, file_format="csv"), ENTRIES_IN_SLOW_PASS),
        ("verify", verify, ENTRIES_IN_SLOW_PASS),
    ]
    rows = [["Work", "Records in the log", "Lines", "Lines per second", "Peak memory, MB"]]
    for (label, run, most), log in itertools.product(passes, logs):
        # A new process, so that the peak is this pass's own.
        with log.gateway() as admin:
            after = max(0, last_entry(admin) - most)
            began = time.perf_counter()
            lines = run(admin, after)
            rate = lines / (time.perf_counter() - began)
            figures = [log.records, lines, rate, peak_megabytes(admin)]
            rows.append([label, *(f"{figure:,.0f}" for figure in figures)])
    print_table("Reading the audit log in order; a write has two lines, except in CSV", rows)


def compare_loads(bench: Bench, log: Log) -> None:
    remote, size = loads.start_remote(bench), loads.SIZES[0]
    path = f"/v1/lake/namespaces/prod%1Fsteady_{size.reply_bytes}/tables"

    def cost(data: Path) -> float:
        with ExitStack() as cleanup:
            admin = Bench(bench.folder, cleanup).gateway(data)
            admin.put(
                "remotes/far", {"kind": "rest", "uri": remote.url, "writer": {"type": "none"}}
            )
            admin.put("catalogs/lake", {"mounts": [{"path": ["prod"], "remote": "far"}]})
            engine = admin.new_client("engine", [{"role": "read", "catalog": "lake"}])
            run = partial(loads.cpu_per_load, bench, engine.server, engine.token, path, size.tables)
            # The first second only warms up.
            run(1)
            return run(LOAD_SECONDS)

    # Loads fill a log, so each round has a new empty one.
    rounds = [(cost(bench.folder / f"empty-{n}"), cost(log.data)) for n in range(LOAD_ROUNDS)]
    ratios = [large / empty for empty, large in rounds]
    costs = [f"{statistics.median(column):,.1f}" for column in zip(*rounds, strict=True)]
    spread = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    heads = ["Empty log, µs", f"{log.records:,} records, µs", "Ratio", "Ratios of the rounds"]
    row = [*costs, f"{statistics.median(ratios):.2f}", spread]
    print_table(f"CPU for one {size.label} load, with its record and index", [heads, row])


def measure(bench: Bench) -> None:
    logs = [Log(bench, SMALL), Log(bench, LARGE)]
    rows = [["Records", "Bytes per record", "CPU to chain and index one, µs"]]
    for log in logs:
        micros = log.fill_cpu_seconds * 1e6 / log.records
        rows.append([f"{log.records:,}", f"{log.bytes / log.records:.0f}", f"{micros:.1f}"])
    print_table("Storing the audit log, with its index", rows)
    compare_pages(*logs)
    compare_reports(logs)
    compare_passes(logs)
    compare_loads(bench, logs[-1])
