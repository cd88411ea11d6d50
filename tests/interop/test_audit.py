"""The audit log as outside programs see it: engines, webhook libraries and an auditor's script."""

import hashlib
import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from threading import Event
from uuid import uuid4

import jwt
import pytest
import requests
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks import Webhook, WebhookVerificationError

from rig import pages
from rig.delegation import Delegation
from rig.endpoint import Access, Endpoint
from rig.engines import duckdb
from rig.engines.engine import Table
from rig.process import WAIT_DEADLINE_SECONDS, eventually, free_port, loopback_url, running
from rig.servers import gateway, proxy
from rig.storage import Storage
from rig.vault import WAYS
from rig.wire import HangUpError, Reply, serving
from rig.work import FIRST, MORE

PAGE = pages.page("docs/audit.md")
# An engine's settings name a store even where all files are local.
NO_STORAGE = Storage("http://127.0.0.1:9", "unused")
# Several batches of rows, so that the data file exists well before its commit.
BACKLOG = 6000
REFUSAL = r"(?i)access.?denied|forbidden|\b403\b"


@pytest.fixture
def duck(tmp_path):
    """A new one, because DuckDB keeps the secrets of one catalog for all."""
    with duckdb.start(tmp_path) as engine:
        yield engine


@pytest.fixture
def server(tmp_path):
    with gateway.start(tmp_path) as started:
        yield started


def put_export(server, table, **settings):
    place = {"remote": table.catalog.warehouse, "namespace": [table.namespace], "table": table.name}
    server.admin("PUT", "exports/main", json={**place, "interval": "1s", **settings})


def exported_through(server):
    feeds = server.admin("GET", "audit/status")["feeds"]
    return max((feed["through"] for feed in feeds if feed["name"] == "exports/main"), default=0)


def caught_up(server, lost_writes=0):
    """Waits for the export. Gives its last entry, and the log's own requests up to there."""
    # A write that is settled later would move to another sequence between the two counts.
    eventually(lambda: len(server.audit(outcome="unknown")) == lost_writes)
    last = server.admin("GET", "audit/status")["last"]
    eventually(lambda: exported_through(server) >= last)
    through = exported_through(server)
    records = [(record["sequence"], record["request-id"]) for record in server.whole_audit()]
    return through, sorted(record for record in records if record[0] <= through)


def assert_holds_each_once(engine, table, through, expected):
    name = engine.name(table)
    exported = f"FROM {name} WHERE sequence <= {through}"
    assert engine.sql(f"SELECT count(*) {exported}") == [(len(expected),)]
    assert sorted(engine.sql(f"SELECT sequence, request_id {exported}")) == expected
    assert engine.sql(f"SELECT request_id FROM {name} GROUP BY 1 HAVING count(*) > 1") == []


def send_requests(catalog, count):
    headers = {"Authorization": f"Bearer {catalog.login.token_at(catalog.uri)}"}
    with closing(HTTPConnection(catalog.uri.removeprefix("http://"))) as connection:
        for _ in range(count):
            connection.request("GET", f"/v1/config?warehouse={catalog.warehouse}", None, headers)
            reply = connection.getresponse()
            assert reply.status == 200, reply.read()
            reply.read()


def kill_at_first_data_file(server, warehouse):
    deadline = time.monotonic() + WAIT_DEADLINE_SECONDS
    while not (files := list(warehouse.rglob("*.parquet"))):
        assert time.monotonic() < deadline, "the export wrote no file"
        time.sleep(0.001)
    server.kill()
    return files


def test_duckdb_counts_each_request_once_after_a_kill_in_mid_export(duck, tmp_path):
    port, warehouse = free_port(), tmp_path / "data/warehouse"
    with gateway.start(tmp_path, port=port) as doomed, ThreadPoolExecutor(1) as watcher:
        table = Table(doomed.expose("scratch", None, NO_STORAGE), "audit", "requests")
        send_requests(table.catalog, BACKLOG)
        killing = watcher.submit(kill_at_first_data_file, doomed, warehouse)
        put_export(doomed, table)
        assert killing.result()
    # The table was created, and had no snapshot yet that could name the file.
    versions = [json.loads(file.read_text()) for file in warehouse.rglob("*.metadata.json")]
    assert [version.get("snapshots", []) for version in versions] == [[]]

    with gateway.start(tmp_path, port=port) as restarted:
        through, expected = caught_up(restarted)

        assert len(expected) > BACKLOG
        assert_holds_each_once(duck, table, through, expected)
        assert restarted.admin("GET", "audit/verify")["ok"]


def table_on_s3(server, vault, remote):
    """The name of an audit table in the vault, for a manager with no storage keys."""
    namespace = f"audit_{uuid4().hex[:12]}"
    server.add_remote("archive", remote, storage=[vault.root(WAYS["minted"], namespace)])
    login = server.add_manager("archive")
    catalog = Endpoint(server.url, "archive", remote.storage, login, access=Access.VENDED)
    return Table(catalog, namespace, "requests")


def data_files(vault, table):
    return {key for key in vault.objects(table) if key.endswith(".parquet")}


@pytest.mark.parametrize("commit_arrives", [False, True], ids=["commit-lost", "reply-lost"])
def test_duckdb_counts_each_request_once_on_s3_after_a_kill_at_the_commit(
    stage, duck, tmp_path, commit_arrives
):
    vault, port, relay, killed = stage.vault, free_port(), loopback_url(free_port()), Event()

    def kill_at_first_commit(request):
        is_commit = request.method == "POST" and request.path.endswith("/tables/requests")
        if killed.is_set() or not is_commit:
            return proxy.forward(request, vault.catalog.uri)
        if commit_arrives:
            proxy.forward(request, vault.catalog.uri)
        doomed.kill()
        killed.set()
        raise HangUpError

    with serving(relay, kill_at_first_commit):
        with gateway.start(tmp_path, port=port) as doomed:
            table = table_on_s3(doomed, vault, replace(vault.catalog, uri=relay))
            send_requests(table.catalog, 100)
            put_export(doomed, table)
            eventually(killed.is_set)
        actual = stage.pyiceberg.load(replace(table, catalog=vault.catalog))
        assert data_files(vault, table)
        assert len(actual.snapshots()) == int(commit_arrives)

        with gateway.start(tmp_path, port=port) as restarted:
            # Nothing can show that a commit will never arrive, so its outcome stays unknown.
            through, expected = caught_up(restarted, lost_writes=int(not commit_arrives))

            assert len(expected) > 100
            assert_holds_each_once(duck, table, through, expected)


@dataclass(frozen=True)
class Archive:
    table: Table
    through: int
    expected: list[tuple[int, str]]


@pytest.fixture(scope="module")
def archive(stage, tmp_path_factory):
    """An audit table on S3 whose first file was merged into another, expired and deleted."""
    vault = stage.vault
    with gateway.start(tmp_path_factory.mktemp("archive")) as server:
        table = table_on_s3(server, vault, vault.catalog)
        put_export(server, table, **{"keep-snapshots": "1s"})
        first_files = eventually(lambda: data_files(vault, table))
        # Each look at the status is a record, which sets off another round.
        eventually(lambda: exported_through(server) and not first_files & data_files(vault, table))
        through, expected = caught_up(server)
        # No snapshot may expire under a reader.
        put_export(server, table, interval="1h")
        snapshots = stage.pyiceberg.load(table).snapshots()
        assert min(snapshot.sequence_number for snapshot in snapshots) > 1
        yield Archive(table, through, expected)


@pytest.mark.parametrize("engine", ["duckdb", "spark4", "spark3", "trino483"])
def test_an_engine_reads_the_table_after_expiry_and_cannot_change_it(stage, archive, duck, engine):
    worker = duck if engine == "duckdb" else stage.engine(engine)
    name = worker.name(archive.table)

    with pytest.raises(Exception, match=REFUSAL):
        worker.sql(f"INSERT INTO {name} SELECT * FROM {name}")
    with pytest.raises(Exception, match=REFUSAL):
        worker.sql(f"DELETE FROM {name} WHERE operation = 'putRemote'")

    assert_holds_each_once(worker, archive.table, archive.through, archive.expected)


def test_pyiceberg_reads_the_table_after_expiry_and_cannot_change_it(stage, archive):
    table = stage.pyiceberg.load(archive.table)

    with pytest.raises(Exception, match=REFUSAL):
        table.append(table.scan().to_arrow())
    with pytest.raises(Exception, match=REFUSAL):
        table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "kept").commit()

    rows = table.refresh().scan(f"sequence <= {archive.through}").to_arrow().to_pylist()
    assert sorted((row["sequence"], row["request_id"]) for row in rows) == archive.expected


def test_a_managers_credential_cannot_write_to_the_table(stage, archive):
    manager, file = Delegation(archive.table), f"/{min(data_files(stage.vault, archive.table))}"

    assert manager.status("GET", file) == 200
    assert manager.status("PUT", file, body="forged") == 403
    assert manager.status("PUT", f"{file}.new", body="forged") == 403
    assert manager.status("DELETE", file) == 403


@contextmanager
def receiver():
    """Gives a webhook's address, and the list that its deliveries join."""
    url, deliveries = loopback_url(free_port()), []

    def receive(request):
        deliveries.append(request)
        return Reply(200)

    with serving(url, receive):
        yield url, deliveries


def test_the_standard_libraries_verify_and_parse_a_webhook(stage, server):
    table = Table(server.expose("finance", None, NO_STORAGE), "sales", "orders")
    stage.pyiceberg.client(table.catalog).create_namespace(table.namespace)
    stage.pyiceberg.create(table, FIRST)
    with receiver() as (url, deliveries):
        made = server.admin("PUT", "webhooks/refresh", json={"url": url, "events": ["committed"]})
        stage.pyiceberg.insert(table, MORE)
        delivery = eventually(lambda: deliveries)[0]
    webhook, headers = Webhook(made["secret"]), dict(delivery.headers)

    webhook.verify(delivery.body, headers)
    with pytest.raises(WebhookVerificationError):
        webhook.verify(delivery.body.replace(b"orders", b"others"), headers)

    event = from_http_event(HTTPMessage(headers, delivery.body))
    commit = server.audit(operation="updateTable")[0]
    snapshot = stage.pyiceberg.load(table).current_snapshot()
    assert event.get_type() == "floegate.table.committed"
    assert event.get_id() == delivery.headers["webhook-id"]
    assert event.get_subject() == commit["table-id"]
    # Not the commit that was answered just before the webhook was made.
    assert event.get_data()["request-id"] == commit["request-id"]
    assert event.get_data()["versions"]["snapshot-before"] == snapshot.parent_snapshot_id
    assert event.get_data()["versions"]["snapshot-after"] == snapshot.snapshot_id


def chain_holds(lines, log_id):
    """An auditor's own check, which shares no code with the gateway."""
    key = jwt.PyJWK({"kty": "OKP", "crv": "Ed25519", "x": log_id})
    tokens = json.loads(lines[0]).get("start", ""), json.loads(lines[-1]).get("checkpoint", "")
    try:
        start, end = (jwt.decode(token, key, algorithms=["EdDSA"]) for token in tokens)
    except jwt.InvalidTokenError:
        return False
    previous = start["hash"]
    for line in lines:
        entry, _, rest = line.rpartition(b',"hash":"')
        previous = hashlib.sha256(previous.encode() + entry).hexdigest()
        if not rest.startswith(previous.encode()):
            return False
    return (end["hash"], end["sequence"]) == (previous, start["sequence"] + len(lines))


def test_an_independent_script_verifies_an_export(server):
    send_requests(server.expose("finance", None, NO_STORAGE), 20)
    log_id = server.admin("GET", "audit/status")["log"]
    url = f"{server.url}/admin/v1/audit/export"
    headers = {"Authorization": f"Bearer {gateway.ADMIN_TOKEN}", "User-Agent": 'é,"hash":"'}
    lines, later = (
        requests.get(url, query, headers=headers, timeout=60).content.splitlines()
        for query in ({}, {"after": 10})
    )

    assert chain_holds(lines, log_id)
    assert chain_holds(later, log_id)
    assert not chain_holds([line.replace(b"finance", b"fiction") for line in lines], log_id)
    assert not chain_holds([*lines[:5], *lines[6:]], log_id)
    assert not chain_holds([*lines[:5], lines[6], lines[5], *lines[7:]], log_id)
    assert not chain_holds(lines[:-1], log_id)


def commands_for_today(webhook_url):
    """The page's commands, with the values that only fit its story replaced."""
    now, script = datetime.now(UTC), "".join(PAGE.take(language="sh"))
    stand_ins = {
        "2027-03-01": str((now - timedelta(days=1)).date()),
        "2027-04-01": str((now + timedelta(days=2)).date()),
        "2027-03-15T12:00:00Z": now.isoformat(),
        "--after 5000": "--after 5",
        "https://jobs.example/floegate": webhook_url,
    }
    assert all(value in script for value in stand_ins)
    values = "|".join(map(re.escape, stand_ins))
    return re.sub(values, lambda found: stand_ins[found[0]], script).splitlines()


def test_the_commands_and_the_query_of_the_manual_run(stage, server, duck, tmp_path):
    scratch = server.expose("scratch", None, NO_STORAGE)
    server.add_remote("finance", None)
    issuer = {"issuer": loopback_url(free_port()), "audiences": ["floegate"]}
    server.admin("PUT", "issuers/corp", json=issuer)
    server.admin("PUT", "catalogs/lake", json={"mounts": [{"path": [], "remote": "finance"}]})
    lake = Endpoint(server.url, "lake", NO_STORAGE, server.add_manager("lake"))
    stage.pyiceberg.client(lake).create_namespace("sales")
    stage.pyiceberg.create(Table(lake, "sales", "orders"), FIRST)
    folder = tmp_path / "shell"
    folder.mkdir()
    (folder / "floegate").symlink_to(os.environ["FLOEGATE_BIN"])
    env = {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "FLOEGATE_URL": server.url,
        "FLOEGATE_ADMIN_TOKEN": gateway.ADMIN_TOKEN,
    }

    def shows_a_refusal():
        requests.get(f"{server.url}/v1/config", timeout=60)
        return "denied" in (folder / "stdout").read_text()

    with ExitStack() as stack:
        webhook_url, _ = stack.enter_context(receiver())
        for command in commands_for_today(webhook_url):
            if "--follow" in command:
                stack.enter_context(running(command.split(), folder, shows_a_refusal, env))
                continue
            result = subprocess.run(
                ["bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True
            )
            assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
            if "lake:sales.orders" in command:
                assert "client:lake-manage" in result.stdout, command
    assert "client:lake-manage" in (folder / "march.csv").read_text()

    eventually(lambda: exported_through(server))
    duck.attach("scratch", scratch)
    [query] = PAGE.take(language="sql")
    by_manager = server.audit(principal="client:lake-manage", outcome="ok")
    expected = sum(record["table"] == "orders" for record in by_manager)
    assert dict(duck.sql(query))["client:lake-manage"] == expected
