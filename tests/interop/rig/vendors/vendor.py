"""What every stand-in does: issue tokens, let a request in, route it, and remember who sent it."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

from rig.process import free_port, loopback_url
from rig.storage import Storage
from rig.vendors.catalog import CatalogError
from rig.vendors.operations import Operations
from rig.vendors.routes import Call, Operation
from rig.vendors.trust import Issuers, LoginError, require
from rig.wire import Json, Reply, Request

HOUR = 3600
# The OAuth errors that do not come with 400.
LOGIN_STATUSES = {"invalid_client": 401, "unauthorized_client": 401, "access_denied": 403}


class Vendor(Operations, ABC):
    kind: str
    # The path before `/v1`.
    base: str
    warehouse: str
    # Exactly as it must stand in a path.
    prefix: str
    served: frozenset[Operation]
    # A namespace that exists from the start.
    home = "sales"

    def __init__(self, storage: Storage, issuers: Issuers) -> None:
        super().__init__(storage)
        self.url = loopback_url(free_port())
        self.issuers = issuers
        self.calls: list[Call] = []
        # As whom each token was issued, and why each wrong login was refused.
        self.logins: list[str] = []
        self.refusals: list[str] = []
        self._tokens: dict[str, tuple[str, float]] = {}
        self._lock = Lock()
        self.catalog.create_namespace(self.home, {})

    @abstractmethod
    def config(self) -> Json: ...

    @abstractmethod
    def token_endpoints(self) -> dict[str, Callable[[Request], Reply]]:
        """By path."""

    @abstractmethod
    def login_address(self, login_type: str) -> dict[str, str]:
        """The settings that send a login of this type here, and not to the real vendor."""

    @abstractmethod
    def unrouted(self, request: Request) -> Reply: ...

    def address(self) -> Json:
        """The gateway's settings for this remote, but for its logins."""
        return {"kind": self.kind, "uri": self.url + self.base, "warehouse": self.warehouse}

    def unserved(self, call: Call) -> Reply:
        return self.unrouted(call.request)

    def error(self, error: CatalogError) -> Reply:
        body = {"message": str(error), "type": error.kind, "code": error.status}
        return Reply(error.status, {"error": body})

    def refuse_login(self, request: Request, error: LoginError) -> Reply:
        body = {"error": error.code, "error_description": str(error)}
        return Reply(LOGIN_STATUSES.get(error.code, 400), body)

    def refuse_call(self, problem: str) -> Reply:
        return self.error(CatalogError(401, "NotAuthorizedException", problem))

    def authenticate(self, request: Request) -> str:
        who, expiry = self._tokens.get(request.authorization("Bearer"), ("", 0))
        require(time.time() < expiry, "the bearer token is unknown or has expired")
        return who

    def issue(self, who: str, until: float | None = None, **more: str) -> Reply:
        """A token for an hour, or `until` the one that it was traded for ends."""
        lifetime = min(HOUR, int(until - time.time())) if until else HOUR
        token = secrets.token_urlsafe()
        self._tokens[token] = who, time.time() + lifetime
        self.logins.append(who)
        body = {"access_token": token, "token_type": "Bearer", "expires_in": lifetime}
        return Reply(200, body | more)

    def revoke_tokens(self) -> None:
        self._tokens.clear()

    def calls_of(self, *operations: Operation) -> list[Call]:
        return [call for call in self.calls if call.operation in operations]

    def handle(self, request: Request) -> Reply:
        endpoint = self.token_endpoints().get(request.path) if request.method == "POST" else None
        try:
            if endpoint:
                return endpoint(request)
            return self._route(self.authenticate(request), request)
        except LoginError as error:
            problem = str(error)
            self.refusals.append(problem)
            return self.refuse_login(request, error) if endpoint else self.refuse_call(problem)
        except CatalogError as error:
            return self.error(error)

    def _route(self, who: str, request: Request) -> Reply:
        if (request.method, request.path) == ("GET", f"{self.base}/v1/config"):
            if request.query.get("warehouse") != self.warehouse:
                raise CatalogError(404, "NotFoundException", "There is no such warehouse")
            return Reply(200, self.config())
        path = request.path.removeprefix(f"{self.base}/v1/{self.prefix}/")
        for operation in Operation:
            if (names := operation.match(request.method, path)) is not None:
                stored = {key: self.stored_name(name) for key, name in names.items()}
                namespace, table = stored.get("namespace", ""), stored.get("table", "")
                call = Call(who, operation, namespace, table, request)
                with self._lock:
                    self.calls.append(call)
                    return self.perform(call) if operation in self.served else self.unserved(call)
        return self.unrouted(request)


def endpoints(operations: frozenset[Operation]) -> list[str]:
    return sorted(operation.endpoint for operation in operations)


def in_an_hour_ms() -> str:
    return str(int(time.time() + HOUR) * 1000)


@cache
def s3_credentials(storage: Storage) -> dict[str, str]:
    """Temporary keys that really open the storage."""
    session: Any = storage.client("sts").assume_role(
        RoleArn="arn:aws:iam::111122223333:role/storage",
        RoleSessionName="vendor",
        DurationSeconds=2 * HOUR,
    )
    return {
        "s3.access-key-id": session["Credentials"]["AccessKeyId"],
        "s3.secret-access-key": session["Credentials"]["SecretAccessKey"],
        "s3.session-token": session["Credentials"]["SessionToken"],
    }
