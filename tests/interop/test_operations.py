"""Metrics, traces, gzip, TLS and backups, as the programs that operators use see them."""

import os
import re
import shutil
import subprocess
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from secrets import token_hex
from urllib.parse import urlsplit

import pytest
import requests
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from rig import pages
from rig.endpoint import Endpoint
from rig.engines import duckdb
from rig.engines.engine import Table
from rig.manual import CHECKOUT
from rig.process import WAIT_DEADLINE_SECONDS, free_port, loopback_url
from rig.servers import gateway, proxy
from rig.storage import Storage
from rig.wire import Reply, serving
from rig.work import FIRST, MORE

PAGE = CHECKOUT / "docs/operations.md"
# An engine's settings name a store even where all files are local.
NO_STORAGE = Storage("http://127.0.0.1:9", "unused")


@pytest.fixture
def server(tmp_path):
    with gateway.start(tmp_path) as started:
        yield started


def create_orders(stage, server):
    table = Table(server.expose("finance", None, NO_STORAGE), "sales", "orders")
    stage.pyiceberg.client(table.catalog).create_namespace(table.namespace)
    stage.pyiceberg.create(table, FIRST)
    return table


def load(table, **headers):
    catalog = table.catalog
    url = f"{catalog.uri}/v1/{catalog.warehouse}/namespaces/{table.namespace}/tables/{table.name}"
    headers["Authorization"] = f"Bearer {catalog.login.token_at(catalog.uri)}"
    reply = requests.get(url, headers=headers, timeout=WAIT_DEADLINE_SECONDS)
    reply.raise_for_status()
    return reply


def test_the_prometheus_client_parses_the_metrics_of_the_manual(stage, server):
    table = create_orders(stage, server)
    for _ in range(3):
        load(table)

    page = requests.get(f"{server.url}/metrics", timeout=WAIT_DEADLINE_SECONDS)
    assert page.headers["Content-Type"].startswith("application/openmetrics-text")
    families = list(text_string_to_metric_families(page.text))
    samples = [sample for family in families for sample in family.samples]

    served = {
        family.name + ("_total" if family.type == "counter" else ""): {
            label for sample in family.samples for label in sample.labels if label != "le"
        }
        for family in families
    }
    section = PAGE.read_text().partition("\n## Metrics\n")[2].partition("\n## ")[0]
    documented = {
        f"floegate_{name}": set(re.findall(r"\w+", labels))
        for names, labels in re.findall(r"^\| (`.*?)\|(.*?)\|", section, re.MULTILINE)
        for name in re.findall(r"\w+", names)
    }
    assert served == documented

    def total(name, **labels):
        wanted = {"remote": "finance", **labels}.items()
        named = [sample for sample in samples if sample.name == f"floegate_{name}"]
        return sum(sample.value for sample in named if wanted <= sample.labels.items())

    for counter in ("requests_total", "gateway_seconds_count", "remote_seconds_count"):
        assert total(counter, operation="loadTable") == 3
    assert (total("loads_total", source="changed"), total("loads_total")) == (1, 3)
    assert not re.search(f"sales|orders|{table.catalog.login.client_id}", page.text)


def attributes(holder):
    values = {pair.key: pair.value for pair in holder.attributes}
    return {key: getattr(value, value.WhichOneof("value")) for key, value in values.items()}


def test_a_trace_runs_from_the_caller_through_the_gateway_into_the_remote(stage, server, tmp_path):
    table, collector, exports, calls = (
        create_orders(stage, server),
        loopback_url(free_port()),
        [],
        [],
    )
    trace, callers_span = token_hex(16), token_hex(8)

    def collect(request):
        exports.append(request)
        return Reply(200, "", {"Content-Type": "application/x-protobuf"})

    def watch(request, reply):
        calls.append(request)
        return reply

    (folder := tmp_path / "traced").mkdir()
    # The gateway stops first, and sends its last spans as it does.
    with (
        serving(collector, collect),
        proxy.start(server.url, watch) as remote,
        gateway.start(folder, "serve", "--otlp-endpoint", collector) as traced,
    ):
        login = {"type": "bearer", "token": table.catalog.login.token_at(server.url)}
        traced.add_remote("far", replace(table.catalog, uri=remote), login)
        far = Endpoint(traced.url, "far", NO_STORAGE, traced.add_manager("far"))
        reply = load(replace(table, catalog=far), traceparent=f"00-{trace}-{callers_span}-01")

    assert {export.path for export in exports} == {"/v1/traces"}
    batches = [
        batch
        for export in exports
        for batch in ExportTraceServiceRequest.FromString(export.body).resource_spans
    ]
    assert {attributes(batch.resource)["service.name"] for batch in batches} == {"floegate"}
    spans = [span for batch in batches for scope in batch.scope_spans for span in scope.spans]

    def children(parent):
        ids = (bytes.fromhex(trace), parent)
        return [span for span in spans if (span.trace_id, span.parent_span_id) == ids]

    [request] = children(bytes.fromhex(callers_span))
    assert (request.name, request.kind) == ("loadTable", Span.SPAN_KIND_SERVER)
    assert {"far", 200, reply.headers["X-Request-Id"]} <= set(attributes(request).values())
    sent = children(request.span_id)
    assert {(span.name, span.kind) for span in sent} == {("loadTable", Span.SPAN_KIND_CLIENT)}
    assert {call.headers["traceparent"] for call in calls if call.path.endswith("/orders")} == {
        f"00-{trace}-{span.span_id.hex()}-01" for span in sent
    }
    assert not re.search(f"sales|orders|{far.login.client_id}", str([request, *sent]))


@contextmanager
def watching_codings(table):
    """Gives the table behind a proxy, and whether loads took gzip and what they got."""
    url, codings = loopback_url(free_port()), set()

    def relay(request):
        with closing(HTTPConnection(urlsplit(table.catalog.uri).netloc)) as connection:
            connection.request(request.method, request.target, request.body, dict(request.headers))
            reply = connection.getresponse()
            body = reply.read()
        # Spark loads a second time, and gets a 304.
        if request.path.endswith(f"/tables/{table.name}") and reply.status == 200:
            accepts_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
            codings.add((accepts_gzip, reply.getheader("Content-Encoding")))
        headers = {name: value for name, value in reply.getheaders() if name != "content-length"}
        return Reply(reply.status, body, headers)

    with serving(url, relay):
        yield replace(table, catalog=replace(table.catalog, uri=url)), codings


@pytest.fixture
def large_table(stage, server):
    table = create_orders(stage, server)
    with stage.pyiceberg.load(table).transaction() as change:
        change.set_properties({f"note-{number}": token_hex(100) for number in range(500)})
    return table


@pytest.mark.parametrize("engine", ["pyiceberg", "spark4"])
def test_an_engine_reads_large_metadata_in_gzip(stage, large_table, engine):
    with watching_codings(large_table) as (table, codings):
        assert stage.engine(engine).read(table) == FIRST
    assert codings == {(True, "gzip")}


def test_duckdb_asks_for_no_gzip_and_gets_none(large_table, tmp_path):
    with duckdb.start(tmp_path) as duck, watching_codings(large_table) as (table, codings):
        assert duck.read(table) == FIRST
    assert codings == {(False, None)}


def test_pyiceberg_works_over_tls_once_it_trusts_the_certificate(stage, tmp_path, monkeypatch):
    with gateway.start(tmp_path, tls=True) as server:
        with pytest.raises(requests.exceptions.SSLError, match="CERTIFICATE_VERIFY_FAILED"):
            stage.pyiceberg.client(server.expose("scratch", None, NO_STORAGE))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(server.certificate))
        table = create_orders(stage, server)
        stage.pyiceberg.insert(table, MORE)
        assert stage.pyiceberg.read(table) == FIRST + MORE


def test_the_commands_of_the_manual_restore_the_moment_of_the_backup(stage, tmp_path):
    [script] = pages.page("docs/operations.md").take("Backup, restore, and the way to PostgreSQL")
    (tmp_path / "floegate").symlink_to(os.environ["FLOEGATE_BIN"])
    data, port = tmp_path / "data", free_port()
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "FLOEGATE_DATA_DIR": str(data)}
    with gateway.start(tmp_path, port=port) as server:
        table = create_orders(stage, server)
        commits = server.audit(operation="updateTable")
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=True)
        stage.pyiceberg.insert(table, MORE)

    (folder := tmp_path / "second").mkdir()
    shutil.copy(data / "secret-key", tmp_path / "restored")
    (folder / "data").symlink_to(tmp_path / "restored")
    with gateway.start(folder, "serve", "--local-root", str(data / "warehouse"), port=port) as back:
        assert back.audit(operation="updateTable") == commits != []
        assert stage.pyiceberg.read(table) == FIRST
        stage.pyiceberg.insert(table, MORE)
        assert stage.pyiceberg.read(table) == FIRST + MORE
