"""`floegate remote check` at real catalogs, stores and issuers, and at the vendors' stand-ins.

Every check names its store, since the gateway would otherwise call the cloud's own address.
"""

from dataclasses import replace
from uuid import uuid4

import pytest
import requests

from rig.admin_commands import check
from rig.endpoint import Endpoint
from rig.engines.engine import Table
from rig.process import free_port, loopback_url
from rig.servers import azurite, gateway, keycloak, reference, unity
from rig.stage import WORKSPACE
from rig.storage import REGION
from rig.vault import WAYS
from rig.vendors import aws, biglake, databricks, onelake
from rig.vendors.biglake import BigLake
from rig.vendors.databricks import Databricks
from rig.vendors.federation import COLUMNS, SERVICE_LOGINS, add_table
from rig.vendors.glue import Glue, GlueOverS3Tables
from rig.vendors.horizon import Horizon
from rig.vendors.onelake import OneLake
from rig.vendors.s3tables import S3Tables
from rig.vendors.trust import key_pair
from rig.wire import Reply, serving
from rig.work import FIRST

pytest_plugins = ["rig.vendors.fixtures"]

LOADS = "login config list load"
READS = f"{LOADS} credentials file"
VENDS_NOTHING = f"{LOADS} credentials:warning"
WRITES = "commit cleanup"
AWS_USER = f"arn:aws:iam::{aws.ACCOUNT}:user/floegate"
SCRATCH = "floegate_check_"
WRONG_KEY = {"secret-access-key": "mistaken"}
WRONG_SECRET = {"client-secret": "mistaken"}
SECRET, SCOPE = "secret is wrong", "scope is wrong"


def new_name():
    return f"n_{uuid4().hex[:12]}"


def dead_address():
    return loopback_url(free_port())


class Site:
    """A namespace with one table at the reference server, and a remote of the same name."""

    def __init__(self, stage):
        self.vault, self.catalog, self.name = stage.vault, stage.vault.catalog, new_name()
        self.client = stage.pyiceberg.client(self.catalog)
        self.client.create_namespace(self.name)
        stage.pyiceberg.create_empty(Table(self.catalog, self.name, "orders"))

    def storage(self, way="minted", **changes):
        changes = {key.replace("_", "-"): value for key, value in changes.items()}
        return [self.vault.root(WAYS[way], self.name) | changes]

    def check(self, *flags, **settings):
        """Registers the remote with `settings`, and checks it."""
        self.vault.gateway.add_remote(self.name, self.catalog, **settings)
        store = () if "storage" in settings else ("--storage-endpoint", self.catalog.storage.url)
        return check(
            self.vault.gateway, self.name, "--table", f"{self.name}.orders", *store, *flags
        )


@pytest.fixture
def site(stage):
    return Site(stage)


def scratch_files(storage, prefix):
    listing = storage.client("s3").list_objects_v2(Bucket=storage.bucket, Prefix=prefix)
    return [item["Key"] for item in listing.get("Contents", []) if SCRATCH in item["Key"]]


def test_a_remote_that_vends_nothing_is_cured_by_either_fix_at_the_gateway(site):
    found = site.check()

    assert found.outline == VENDS_NOTHING
    found.advises("credentials:warning", "vends nothing", "`storage`", "relay-credentials")
    assert site.check(storage=site.storage()).outline == READS
    assert site.check(**{"relay-credentials": False}).outline == f"{LOADS} credentials:skipped"


@pytest.mark.parametrize(("way", "how"), [("minted", "mints"), ("signed-with-keys", "signs")])
def test_the_gateways_own_storage_reads_a_file(site, way, how):
    found = site.check(storage=site.storage(way))

    assert (found.outline, found.topics) == (READS, ["static-secret"])
    assert how in found.step("credentials")["detail"]
    location = site.client.load_table((site.name, "orders")).metadata_location
    assert location in found.step("file")["detail"]


@pytest.mark.parametrize("key", ["access_key_id", "secret_access_key"])
@pytest.mark.parametrize(
    ("way", "step"), [("minted", "credentials:failed"), ("signed-with-keys", "file:failed")]
)
def test_a_wrong_storage_key(site, way, step, key):
    site.check(storage=site.storage(way, **{key: "mistaken"})).advises(step, "keys", "keys")


def test_a_wrong_storage_root(site):
    found = site.check(storage=site.storage(root="s3://vault/elsewhere/"))

    found.advises("credentials:failed", "No storage entry", "root")
    assert f"s3://vault/{site.name}/orders" in found.step("credentials")["detail"]


@pytest.mark.parametrize(
    ("field", "step"), [("endpoint", "file:failed"), ("sts_endpoint", "credentials:failed")]
)
def test_a_wrong_storage_address(site, field, step):
    found = site.check(storage=site.storage(**{field: dead_address()}))

    found.advises(step, "no way to", field.replace("_", "-"))


def test_credentials_that_a_second_gateway_mints_are_tried_for_each_login(stage):
    table = stage.vault.new_table(WAYS["relayed"]).writer
    stage.pyiceberg.create(table, FIRST)
    remote, store = table.catalog.warehouse, table.catalog.storage.url

    found = check(stage.vault.gateway, remote, "--storage-endpoint", store, "--write", remote)

    assert found.outline == f"{READS} {READS} {WRITES}"
    seen = [step["detail"] for step in found.steps if step["step"] == "login"]
    assert seen == [f"The remote sees sub=client:{remote}-{role}" for role in ("read", "manage")]
    assert found.topics == ["static-secret", "service-login"]


def test_a_writer_login_that_may_only_read_fails_at_the_commit(site):
    second = site.vault.second_gateway
    second.add_remote(site.name, site.catalog, storage=site.storage())
    reader = second.add_holder("read", site.name)
    login = {"client-id": reader.client_id, "client-secret": reader.secret}
    relay = {"uri": second.url, "warehouse": site.name}

    found = site.check("--write", site.name, login={"type": "client-credentials", **login}, **relay)

    assert found.outline == f"{READS} commit:failed"
    found.advises("commit:failed", "lacks a right", "Grant")


@pytest.mark.parametrize("purges", [True, False])
def test_a_write_leaves_no_table_and_says_whether_files_remain(site, purges):
    found = site.check("--write", site.name, storage=site.storage(), **{"ignore-purge": not purges})

    assert found.outline == f"{READS} {WRITES}"
    assert site.client.list_tables(site.name) == [(site.name, "orders")]
    assert_truth_about(scratch_files(site.catalog.storage, site.name), found)


def assert_truth_about(files, found):
    """Only a drop that left no file may be called purged, and any other names the folder."""
    said = found.step("cleanup")["detail"]
    for file in files:
        assert "purged" not in said
        assert file.partition("/metadata/")[0] in said


@pytest.mark.parametrize("path", ["/v1", "/api/catalog"])
def test_a_wrong_path_at_the_reference_server(site, path):
    uri = site.catalog.uri + path

    site.check(uri=uri).advises("config:failed", "address is wrong", uri, "without /v1")


def test_the_stores_address_in_place_of_the_catalogs(site):
    uri = site.catalog.storage.url

    site.check(uri=uri).advises("config:failed", "address", uri)


def test_an_address_where_nothing_listens(site):
    uri = dead_address()

    site.check(uri=uri).advises("config:failed", "address is wrong", uri)


def test_a_login_at_a_catalog_that_has_no_token_endpoint_there(site):
    uri = f"{site.catalog.uri}/oauth/token"
    login = {"type": "client-credentials", "client-secret": "unused", "token-uri": uri}

    site.check(login=login).advises("login:failed", "no token endpoint", uri)


@pytest.mark.parametrize("missing", ["namespace", "table"])
def test_a_name_that_the_remote_does_not_have(site, missing):
    site.check()
    name, step = ("absent.orders", "list") if missing == "namespace" else (f"{site.name}.x", "load")
    flags = ("--table", name, "--storage-endpoint", site.catalog.storage.url)

    check(site.vault.gateway, site.name, *flags).advises(f"{step}:failed", "not there", "spells")


def test_an_unknown_certificate_is_cured_by_its_fix(site, tmp_path):
    with gateway.start(tmp_path, tls=True) as secure:
        secure.add_remote(site.name, site.catalog, storage=site.storage())
        client = secure.add_holder("read", site.name)
        login = {"client-id": client.client_id, "client-secret": client.secret}
        remote = {"uri": secure.url, "warehouse": site.name}
        remote["login"] = {"type": "client-credentials", **login}

        site.check(**remote).advises("login:failed", "CA", "ca-certificates")
        remote["ca-certificates"] = secure.certificate.read_text()
        assert site.check(**remote).outline == READS


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with keycloak.start(tmp_path_factory.mktemp("keycloak"), {}) as started:
        started.add_client("lake-gateway", {"secret": "right", "serviceAccountsEnabled": True})
        started.add_client("web-only", {"secret": "right"})
        yield started


@pytest.fixture
def check_at_keycloak(site, provider):
    """Checks a second gateway that trusts Keycloak, with changes to a login that works."""
    second = site.vault.second_gateway
    second.add_remote(site.name, site.catalog, storage=site.storage())
    issuer = {"issuer": provider.issuer, "audiences": [keycloak.AUDIENCE]}
    second.admin("PUT", "issuers/corp", json=issuer)
    users = f"/{keycloak.REALM}/users?username=service-account-lake-gateway&exact=true"
    [account] = provider.administer("GET", users)
    second.grant(f"user:corp/{account['id']}", "read", site.name)
    login = {
        "type": "client-credentials",
        "token-uri": f"{provider.issuer}/protocol/openid-connect/token",
        "client-id": "lake-gateway",
        "client-secret": "right",
        "scope": "profile",
    }

    def checked(changes):
        return site.check(login=login | changes, uri=second.url, warehouse=site.name)

    return checked


def test_keycloaks_service_account_is_named(check_at_keycloak):
    found = check_at_keycloak({})

    assert found.outline == READS
    assert "service-account-lake-gateway" in found.step("login")["detail"]


@pytest.mark.parametrize(
    ("mistake", "cause", "fix"),
    [
        ({"client-secret": "mistaken"}, "secret is wrong", "writer.client-secret"),
        ({"client-id": "nobody"}, "secret is wrong", "writer.client-id"),
        ({"scope": "mistaken"}, "scope is wrong", "writer.scope"),
        ({"client-id": "web-only"}, "may not use this", "client"),
    ],
    ids=["secret", "client", "scope", "grant-type"],
)
def test_a_wrong_login_at_keycloak(check_at_keycloak, mistake, cause, fix):
    check_at_keycloak(mistake).advises("login:failed", cause, fix)


def test_the_default_scope_that_keycloak_refuses_is_cured_by_its_fix(check_at_keycloak):
    check_at_keycloak({"scope": None}).advises("login:failed", "scope is wrong", "an empty scope")
    assert check_at_keycloak({"scope": ""}).outline == READS


@pytest.mark.parametrize("path", ["corp", "other/protocol/openid-connect/token"])
def test_a_wrong_token_address_at_keycloak(check_at_keycloak, provider, path):
    uri = provider.issuer.removesuffix(keycloak.REALM) + path

    check_at_keycloak({"token-uri": uri}).advises("login:failed", "no token endpoint", uri)


def test_a_token_for_another_audience_is_no_wrong_secret(check_at_keycloak, provider, site):
    issuer = {"issuer": provider.issuer, "audiences": ["another"]}
    site.vault.second_gateway.admin("PUT", "issuers/corp", json=issuer)

    found = check_at_keycloak({})

    found.advises("config:failed", "does not take", "audience")


def test_azurite_gives_a_delegation_key_only_to_the_right_login(stage, tmp_path, monkeypatch):
    """Azurite has no directories, so it refuses the file to a signature for one."""
    for server in ("azurite", "catalog", "gateway"):
        (tmp_path / server).mkdir()
    root = f"abfss://lake@{azurite.ACCOUNT}.dfs.core.windows.net"
    with (
        azurite.start(tmp_path / "azurite") as emulator,
        reference.start(tmp_path / "catalog", stage.minio, root, reference.FILES_IN_MEMORY) as far,
    ):
        stage.pyiceberg.client(far).create_namespace(WORKSPACE)
        tables, table = f"{far.uri}/v1/namespaces/{WORKSPACE}/tables", {"name": "orders"}
        requests.post(tables, json=table | {"schema": COLUMNS}, timeout=180).raise_for_status()
        monkeypatch.setenv("SSL_CERT_FILE", str(emulator.certificate))
        with gateway.start(tmp_path / "gateway") as front:

            def checked(token):
                storage = {"type": "adls", "root": f"{root}/", "endpoint": emulator.url}
                storage["login"] = {"type": "bearer", "token": token}
                front.add_remote("azure", far, storage=[storage])
                return check(front, "azure")

            assert checked(emulator.token).outline == f"{LOADS} credentials file:failed"
            checked("mistaken").advises("credentials:failed", "storage", "login")


@pytest.mark.full
def test_seaweedfs(stage):
    remote, name = stage.guarded_seaweedfs, new_name()
    store = remote.storage
    keys = {"access-key-id": store.access_key, "secret-access-key": store.secret_key}
    login = {"type": "sigv4", "region": REGION, "signing-name": "s3tables", **keys}
    root = {"type": "s3", "root": f"s3://{store.bucket}/", "endpoint": store.url}

    def checked(*flags, login=login, **settings):
        stage.gateway.add_remote(name, remote, login, **settings)
        return check(stage.gateway, name, "--storage-endpoint", store.url, *flags)

    checked(login=login | WRONG_KEY).advises("list:failed", SECRET, "writer.secret-access-key")
    stage.gateway.add_remote(name, remote, login)
    catalog = Endpoint(stage.gateway.url, name, store, stage.gateway.add_manager(name))
    stage.pyiceberg.client(catalog).create_namespace(name)
    stage.pyiceberg.create(Table(catalog, name, "orders"), FIRST)
    assert checked().outline == VENDS_NOTHING

    found = checked("--write", name, storage=[root | keys | {"trust-writers": True}])

    assert found.outline == f"{READS} {WRITES}"
    assert stage.pyiceberg.tables(catalog, name) == ["orders"]
    assert_truth_about(scratch_files(store, name), found)


@pytest.fixture(scope="module")
def check_unity(stage, tmp_path_factory):
    """Checks a Unity with authorization on, with changes to settings that work."""
    source, name = stage.new_table("local"), new_name()
    stage.pyiceberg.create(source, FIRST)
    folder = tmp_path_factory.mktemp("guarded-unity")
    with unity.start(folder, stage.minio, "dock", stage.gateway.url) as remote:
        unity.publish(remote, "dock", "crates", stage.pyiceberg.load(source).metadata_location)
        unity.add_user(remote, "clerk@example.com")
        exchange = {
            "type": "token-exchange",
            "subject": "gateway",
            "user": "admin",
            "token-uri": unity.token_uri(remote),
            "token-audience": unity.AUDIENCE,
            "requested-token-type": "urn:ietf:params:oauth:token-type:access_token",
        }

        def checked(*flags, login=None, role="reader", path="/iceberg", **changes):
            uri = remote.uri.removesuffix("/iceberg") + path
            settings = {"kind": "unity", "uri": uri, "warehouse": remote.warehouse}
            stage.gateway.put_remote(name, {**settings, role: exchange | (login or {}), **changes})
            return check(stage.gateway, name, "--storage-endpoint", stage.minio.url, *flags)

        yield checked


@pytest.mark.full
def test_unity_needs_a_tables_name_since_it_fails_to_list_namespaces(check_unity):
    found = check_unity("--table", "dock.crates")

    assert (found.outline, found.topics) == (f"{LOADS} credentials:skipped", ["service-login"])
    assert "is not in S3, GCS or ADLS" in found.step("credentials")["detail"]
    assert "admin" in found.step("login")["detail"]
    check_unity().advises("list:failed", "failing", "--table")


@pytest.mark.full
def test_unity_takes_no_write(check_unity):
    flags = ("--table", "dock.crates", "--write", "dock")

    found = check_unity(*flags, role="writer", **{"relay-credentials": False})

    found.advises("commit:failed", "read-only", "reader")


UNITY_MISTAKES = {
    "secret": ({"reader": {"type": "bearer", "token": "x"}}, "config", SECRET, "reader.token"),
    "warehouse": ({"warehouse": "other"}, "list", "warehouse is wrong", "'other'"),
    "address": ({"path": ""}, "config", "address", "without /v1"),
    "right": ({"login": {"user": "clerk@example.com"}}, "config", "lacks a right", "Grant"),
    "user": ({"login": {"user": "zed@example.com"}}, "login", "does not trust", "reader.user"),
    "audience": ({"login": {"token-audience": "x"}}, "login", "does not trust", "token-audience"),
}


@pytest.mark.full
@pytest.mark.parametrize("name", UNITY_MISTAKES)
def test_a_mistake_at_unity(check_unity, name):
    mistake, step, cause, fix = UNITY_MISTAKES[name]

    check_unity(**mistake).advises(f"{step}:failed", cause, fix)


def check_vendor(federation, vendor, *flags, login=None, store=None, **settings):
    """Checks a stand-in with changes to its simplest login."""
    role = "reader" if isinstance(vendor, OneLake) else "writer"
    settings[role] = SERVICE_LOGINS[vendor.kind] | (login or {})
    name = federation.register(vendor, **settings)
    store = store or federation.storage.url
    return check(federation.gateway, name, "--storage-endpoint", store, *flags)


def with_table(federation, kind):
    vendor = federation.start(kind)
    add_table(vendor)
    return vendor


@pytest.mark.parametrize(
    ("kind", "outline", "identity"),
    [
        (Glue, VENDS_NOTHING, AWS_USER),
        (GlueOverS3Tables, VENDS_NOTHING, AWS_USER),
        (S3Tables, VENDS_NOTHING, AWS_USER),
        (Databricks, READS, databricks.SERVICE_PRINCIPAL),
        (Horizon, READS, "LOADER"),
    ],
)
def test_a_vendor_on_s3_is_read_and_written(federation, kind, outline, identity):
    vendor = with_table(federation, kind)

    found = check_vendor(federation, vendor, "--write", vendor.home)

    assert found.outline == f"{outline} {WRITES}"
    assert identity in found.step("login")["detail"]
    assert list(vendor.catalog.namespace(vendor.home).tables) == ["orders"]
    assert vendor.refusals == []


def relocate(vendor, location):
    """Moves the stand-in's table to another cloud, where no file is written."""
    tables = vendor.catalog.namespace(vendor.home).tables
    metadata = tables["orders"].metadata.model_copy(update={"location": location})
    file = f"{location}/metadata/1.metadata.json"
    tables["orders"] = replace(tables["orders"], metadata=metadata, metadata_location=file)


@pytest.fixture
def store():
    """The address of a store that has every file, and the requests that it got."""
    url, seen = loopback_url(free_port()), []
    with serving(url, lambda request: seen.append(request) or Reply(206, "{")):
        yield url, seen


def test_biglake_is_read_and_written(federation, store):
    vendor, (url, seen) = with_table(federation, BigLake), store
    relocate(vendor, "gs://acme-lake/sales/orders")

    found = check_vendor(federation, vendor, "--write", vendor.home, store=url)

    assert found.outline == f"{READS} {WRITES}"
    assert biglake.SERVICE_ACCOUNT in found.step("login")["detail"]
    [read] = seen
    assert read.path == "/acme-lake/sales/orders/metadata/1.metadata.json"
    assert read.authorization("Bearer") == biglake.STORAGE_TOKEN
    assert list(vendor.catalog.namespace(vendor.home).tables) == ["orders"]
    # BigLake accepts a purge, and deletes nothing.
    files = scratch_files(federation.storage, vendor.catalog.root.rpartition("/")[2])
    assert files
    assert_truth_about(files, found)


def test_onelake_vends_at_its_credentials_endpoint_alone(federation, store):
    vendor, (url, seen) = with_table(federation, OneLake), store
    relocate(vendor, f"abfss://finance@{onelake.STORAGE_HOST}/ledger.Lakehouse/Tables/orders")

    found = check_vendor(federation, vendor, store=url)

    assert found.outline == READS
    assert onelake.APP in found.step("login")["detail"]
    [read] = seen
    assert read.path == "/finance/ledger.Lakehouse/Tables/orders/metadata/1.metadata.json"
    assert read.query == {"sp": "rl", "sig": "x"}


def test_onelake_takes_no_write(federation):
    vendor = with_table(federation, OneLake)
    settings = {"writer": SERVICE_LOGINS["onelake"], "relay_credentials": False}

    found = check_vendor(federation, vendor, "--write", vendor.home, **settings)

    found.advises("commit:failed", "read-only", "reader")


def test_a_table_for_which_horizon_vends_nothing(federation):
    vendor = with_table(federation, Horizon)
    vendor.externally_managed.add("orders")

    check_vendor(federation, vendor).advises("credentials:warning", "vends nothing", "`storage`")


@pytest.mark.parametrize(("kind", "fix"), [(Glue, "Lake Formation"), (S3Tables, "keys")])
def test_aws_vends_nothing(federation, kind, fix):
    found = check_vendor(federation, with_table(federation, kind))

    found.advises("credentials:warning", "vends nothing", fix)
    assert "switch vending on" not in found.step("credentials")["fix"]


def test_glue_without_a_place_for_new_tables(federation):
    vendor = with_table(federation, Glue)
    settings = {"default_location": None, "relay_credentials": False}

    found = check_vendor(federation, vendor, "--write", vendor.home, **settings)

    found.advises("commit:failed", "no place for a new table", "default-location")


ROLE = {"role": aws.ROLES["engineer"]}
# The stand-in, the change to its login, the step that fails, and words of the cause and the fix.
LOGIN_MISTAKES = {
    "glue-secret": (Glue, WRONG_KEY, "config", SECRET, "writer.secret-access-key"),
    "glue-key": (Glue, {"access-key-id": "AKIDOTHER"}, "config", SECRET, "writer.access-key-id"),
    "glue-secret-for-role": (Glue, ROLE | WRONG_KEY, "login", SECRET, "writer.secret-access-key"),
    "glue-role": (Glue, {"role": aws.ROLES["partner"]}, "login", "the role", "external-id"),
    "glue-scope": (Glue, {"signing-name": "s3"}, "config", "signing name", "writer.signing-name"),
    "s3tables-secret": (S3Tables, WRONG_KEY, "config", SECRET, "writer.secret-access-key"),
    "s3tables-scope": (S3Tables, {"region": "us-east-2"}, "config", "region", "region"),
    "databricks-secret": (Databricks, WRONG_SECRET, "login", SECRET, "writer.client-secret"),
    "databricks-scope": (Databricks, {"scope": "sql"}, "login", SCOPE, "writer.scope"),
    "horizon-secret": (Horizon, WRONG_SECRET, "login", SECRET, "writer.client-secret"),
    "horizon-scope": (Horizon, {"role": "ANALYST"}, "login", SCOPE, "writer.role"),
    "horizon-client": (Horizon, {"client-id": "FLOEGATE"}, "login", "", "writer.client-id"),
    "biglake-secret": (
        BigLake,
        {"private-key": key_pair("other").private_pem},
        *("login", SECRET, "writer.private-key"),
    ),
    "biglake-scope": (BigLake, {"scope": "catalog"}, "login", SCOPE, "writer.scope"),
    "onelake-secret": (OneLake, WRONG_SECRET, "login", SECRET, "reader.client-secret"),
    "onelake-scope": (OneLake, {"scope": "catalog"}, "login", SCOPE, "reader.scope"),
    "onelake-resource": (OneLake, {"scope": "api://x/.default"}, "login", SCOPE, "reader.scope"),
}


@pytest.mark.parametrize("name", LOGIN_MISTAKES)
def test_a_wrong_login_at_a_vendor(federation, name):
    kind, mistake, step, cause, fix = LOGIN_MISTAKES[name]

    found = check_vendor(federation, federation.start(kind), login=mistake)

    found.advises(f"{step}:failed", cause, fix)
    assert "mistaken" not in repr(found)


def test_horizons_secret_is_supplied_without_a_client_id(federation):
    found = check_vendor(federation, federation.start(Horizon), login=WRONG_SECRET)

    assert "client-id" not in found.step("login")["fix"]


def test_a_vendor_that_does_not_trust_the_gateway_is_not_asked_for_a_secret(federation):
    vendor = federation.start(Databricks)
    login = {"type": "token-exchange", "subject": "gateway", "token-audience": "mistaken"}
    name = federation.register(vendor, writer=login)

    found = check(federation.gateway, name, "--storage-endpoint", federation.storage.url)

    found.advises("login:failed", "does not trust", federation.gateway.url, "token-audience")


def test_biglake_with_another_project(federation):
    found = check_vendor(federation, federation.start(BigLake), project="other")

    found.advises("config:failed", "project", "project")


VENDORS = [Glue, S3Tables, Databricks, Horizon, BigLake, OneLake]


@pytest.mark.parametrize("kind", VENDORS)
def test_a_wrong_warehouse_at_a_vendor(federation, kind):
    warehouse = kind.warehouse[:-1] + "9"

    found = check_vendor(federation, federation.start(kind), warehouse=warehouse)

    found.advises("config:failed", "warehouse is wrong", f"'{warehouse}'")


@pytest.mark.parametrize("kind", VENDORS)
def test_a_wrong_path_at_a_vendor(federation, kind):
    vendor = federation.start(kind)
    uri = f"{vendor.url}{vendor.base}/v1"

    check_vendor(federation, vendor, uri=uri).advises("config:failed", "address", uri)
