"""A bucket to which no engine has keys, and each way in which the gateway opens it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from rig.endpoint import Access, Endpoint, Login
from rig.engines.engine import Table
from rig.engines.pyiceberg import PyIceberg
from rig.servers import gateway, reference
from rig.servers.gateway import Gateway
from rig.storage import REGION, Storage

# MinIO takes any role, and gives a session no more than its policy allows.
ROLE = "arn:aws:iam::111122223333:role/lake"
LOGINS = {"reader": "read", "writer": "manage"}


@dataclass(frozen=True)
class Way:
    access: Access
    # Whether the storage has a role, or only keys to sign with.
    mints: bool = True
    # With logins, the storage is set up at a second gateway, which is the first one's remote.
    relay_logins: tuple[str, ...] = ()
    sts: str | None = None


WAYS = {
    "minted": Way(Access.VENDED),
    "relayed": Way(Access.VENDED, relay_logins=(*LOGINS,)),
    "signed-with-keys": Way(Access.SIGNED, mints=False),
    "signed-with-minted": Way(Access.SIGNED),
    "signed-with-relayed": Way(Access.SIGNED, relay_logins=(*LOGINS,)),
    "signed-by-the-remote": Way(Access.SIGNED, mints=False, relay_logins=(*LOGINS,)),
}


@dataclass(frozen=True)
class Names:
    """One table, as three callers name it."""

    writer: Table
    reader: Table
    # At the catalog itself, with the store's own keys.
    actual: Table

    def named(self, name: str) -> "Names":
        tables = (self.writer, self.reader, self.actual)
        return Names(*(replace(table, name=name) for table in tables))


@dataclass(frozen=True)
class Vault:
    gateway: Gateway
    second_gateway: Gateway
    catalog: Endpoint
    _names: dict[Way, Names] = field(default_factory=dict)

    def new_table(self, way: Way) -> Names:
        if way not in self._names:
            self._names[way] = self._open(way, f"way_{len(self._names)}")
        return self._names[way].named(self._names[way].actual.sibling().name)

    def objects(self, table: Table) -> list[str]:
        """The keys under the table's location."""
        storage = self.catalog.storage
        prefix = f"{table.namespace}/{table.name}/"
        listing = storage.client("s3").list_objects_v2(Bucket=storage.bucket, Prefix=prefix)
        return [item["Key"] for item in listing.get("Contents", [])]

    def root(self, way: Way, namespace: str) -> dict[str, object]:
        """A remote's `storage` entry for the tables of one namespace."""
        storage = self.catalog.storage
        root: dict[str, object] = {
            "type": "s3",
            "root": f"s3://{storage.bucket}/{namespace}/",
            "region": REGION,
            "endpoint": storage.url,
            "access-key-id": storage.access_key,
            "secret-access-key": storage.secret_key,
        }
        if way.mints:
            root |= {"role-arn": ROLE, "sts-endpoint": way.sts or storage.url}
        else:
            root["trust-writers"] = True
        return root

    def _open(self, way: Way, name: str) -> Names:
        """Makes a remote and a namespace of that name."""
        storage = self.catalog.storage
        PyIceberg().client(self.catalog).create_namespace(name)
        keeper = self.second_gateway if way.relay_logins else self.gateway
        keeper.add_remote(name, self.catalog, storage=[self.root(way, name)])
        keeper.survey(name)
        if way.relay_logins:
            logins = {
                login: _client_credentials(keeper.add_holder(LOGINS[login], name))
                for login in way.relay_logins
            }
            remote = {"kind": "rest", "uri": keeper.url, "warehouse": name}
            self.gateway.put_remote(name, {**remote, **logins})

        def as_holder_of(role: str) -> Table:
            login = self.gateway.add_holder(role, name)
            return Table(
                Endpoint(self.gateway.url, name, storage, login, access=way.access), name, ""
            )

        return Names(as_holder_of("write"), as_holder_of("read"), Table(self.catalog, name, ""))


def _client_credentials(login: Login) -> dict[str, str]:
    secret = {"client-id": login.client_id, "client-secret": login.secret}
    return {"type": "client-credentials", **secret}


@contextmanager
def start(folder: Path, minio: Storage) -> Iterator[Vault]:
    storage = replace(minio, bucket="vault")
    storage.client("s3").create_bucket(Bucket=storage.bucket)
    for server in ("catalog", "first", "second"):
        (folder / server).mkdir()
    with (
        reference.start(folder / "catalog", storage, f"s3://{storage.bucket}") as catalog,
        gateway.start(folder / "first") as first,
        gateway.start(folder / "second") as second,
    ):
        yield Vault(first, second, catalog)
