"""What `floegate engine-config` prints, put unedited where it says, in each real engine."""

from contextlib import contextmanager
from typing import NamedTuple

import pytest
import yaml
from pyiceberg.utils.config import Config
from trino.exceptions import TrinoQueryError

from rig import manual
from rig.admin_commands import floegate
from rig.endpoint import Access, Endpoint
from rig.engines import duckdb, spark, trino
from rig.engines.engine import Table
from rig.engines.pyiceberg import PyIceberg
from rig.vault import WAYS
from rig.work import FIRST, MORE

# With what each engine's format must escape.
AWKWARD_SECRET = 'it\'s a \\n: "é" #=&+%41 secret '
NAMESPACE = "configured"
VENDED, LOCAL, BOTH = "config-vended", "config-local", "config-both"


@pytest.fixture(scope="module")
def catalogs(stage):
    """By name. The client has no keys to the store, whose credentials the gateway mints."""
    vault, gateway = stage.vault, stage.vault.gateway
    gateway.add_remote(VENDED, vault.catalog, storage=[vault.root(WAYS["minted"], NAMESPACE)])
    # Other modules have filled this catalog, and at its usual pace the walk would outlast a write.
    gateway.survey(VENDED)
    gateway.add_remote(LOCAL, None)
    mounts = [
        {"path": [path], "remote": remote, "namespace": [NAMESPACE]}
        for path, remote in (("far", VENDED), ("near", LOCAL))
    ]
    gateway.admin("PUT", f"catalogs/{BOTH}", json={"mounts": mounts})
    found = {}
    for name in (VENDED, LOCAL, BOTH):
        login = gateway.add_manager(name)
        found[name] = Endpoint(
            gateway.url, name, vault.catalog.storage, login, access=Access.VENDED
        )
    for name in (VENDED, LOCAL):
        stage.pyiceberg.client(found[name]).create_namespace(NAMESPACE)
    gateway.admin("PUT", "clients/awkward", json={"client-secret": AWKWARD_SECRET})
    for name in found:
        gateway.grant("client:awkward", "manage", name)
    return found


class Printed(NamedTuple):
    file: str
    text: str
    notes: str


def printed(stage, engine, catalog, *flags, client="awkward", secret=AWKWARD_SECRET):
    command = ("engine-config", engine, catalog, "--client", client, *flags)
    done = floegate(stage.vault.gateway, *command, FLOEGATE_CLIENT_SECRET=secret)
    assert done.returncode == 0, done.stderr
    heading, _, notes = done.stderr.partition(":\n")
    return Printed(heading.removeprefix("For "), done.stdout, notes)


def name_in_engine(catalog):
    return catalog.replace("-", "_")


def adopting(engine, catalogs):
    for name, catalog in catalogs.items():
        engine.adopt(name_in_engine(name), catalog)
    return engine


@contextmanager
def start_pyiceberg(folder, outputs, catalogs):
    engine = PyIceberg()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        for (file, text, _), (name, catalog) in zip(outputs, catalogs.items(), strict=True):
            (folder / file.removeprefix("~/")).write_text(text)
            # PyIceberg reads its file when it is imported.
            patch.setattr("pyiceberg.catalog._ENV_CONFIG", Config())
            engine.adopt(name_in_engine(name), catalog)
    yield engine


@contextmanager
def start_duckdb(folder, outputs, catalogs):
    with duckdb.start(folder) as engine:
        for output in outputs:
            engine.sql(output.text)
        yield adopting(engine, catalogs)


@contextmanager
def start_spark(folder, outputs, catalogs):
    with spark.CURRENT.start(folder, "".join(output.text for output in outputs)) as engine:
        yield adopting(engine, catalogs)


@contextmanager
def start_trino(folder, outputs, catalogs):
    with trino.CURRENT.start(folder, {file: text for file, text, _ in outputs}) as engine:
        yield adopting(engine, catalogs)


@pytest.fixture(scope="module", params=[start_pyiceberg, start_duckdb, start_spark, start_trino])
def engine(request, stage, catalogs, tmp_path_factory):
    name = request.param.__name__.removeprefix("start_")
    outputs = [printed(stage, name, catalog) for catalog in catalogs]
    with request.param(tmp_path_factory.mktemp(name), outputs, catalogs) as started:
        yield started


def assert_writes_and_reads(engine, table, witness, scheme):
    engine.create(table, FIRST)
    engine.insert(table, MORE)

    assert engine.read(table) == witness.read(table) == FIRST + MORE
    assert witness.load(table).location().startswith(scheme)


@pytest.mark.parametrize(
    ("catalog", "namespace", "scheme"),
    [(VENDED, NAMESPACE, "s3:"), (LOCAL, NAMESPACE, "file:"), (BOTH, "far", "s3:")],
)
def test_the_engine_writes_and_reads(stage, catalogs, engine, catalog, namespace, scheme):
    table = Table(catalogs[catalog], namespace, "").sibling()

    assert_writes_and_reads(engine, table, stage.pyiceberg, scheme)


def test_a_local_mount_beside_a_store_works_but_in_trino(stage, catalogs, engine):
    table = Table(catalogs[BOTH], "near", "").sibling()

    if isinstance(engine, trino.Trino):
        with pytest.raises(TrinoQueryError, match="Unsupported location scheme for vended"):
            engine.create(table, FIRST)
    else:
        assert_writes_and_reads(engine, table, stage.pyiceberg, "file:")


def test_trino_is_told_to_take_a_local_remote_as_a_catalog_of_its_own(stage, catalogs):
    outputs = {name: printed(stage, "trino", name) for name in catalogs}

    assert [name for name in catalogs if "fs.local.enabled" in outputs[name].text] == [LOCAL]
    assert [name for name in catalogs if outputs[name].notes] == [BOTH]
    assert LOCAL in outputs[BOTH].notes


def both_texts(stage, engine, catalog):
    """The printed settings, and a reader of the manual's blocks with the same blanks filled."""
    login = {"client": catalog.login.client_id, "secret": catalog.login.secret}
    text = printed(stage, engine, catalog.warehouse, "--name", "lake", **login).text
    return text, lambda *headings: "\n".join(manual.settings(h, "lake", catalog) for h in headings)


def test_spark_agrees_with_the_manual(stage, catalogs):
    text, blocks = both_texts(stage, "spark", catalogs[BOTH])

    assert manual.properties(text) == manual.properties(blocks("Spark"))


def test_trino_agrees_with_the_manual(stage, catalogs):
    """The manual has the lines for a store and for local files in one block."""
    local, _ = both_texts(stage, "trino", catalogs[LOCAL])
    vended, blocks = both_texts(stage, "trino", catalogs[VENDED])

    documented = blocks("Trino", f"Trino {trino.CURRENT.version}", "Trino with vended credentials")
    assert manual.properties(local + vended) == manual.properties(documented)


def test_pyiceberg_agrees_with_the_manual(stage, catalogs):
    text, blocks = both_texts(stage, "pyiceberg", catalogs[BOTH])

    assert yaml.safe_load(text) == yaml.safe_load(blocks("PyIceberg"))


def test_duckdb_agrees_with_the_manual(stage, catalogs):
    text, blocks = both_texts(stage, "duckdb", catalogs[BOTH])

    # The name is quoted in case it is a keyword.
    assert text.replace('"lake"', "lake").split() == blocks("DuckDB").split()
