"""Databricks' Unity Catalog, and its workspace's token endpoint."""

from collections.abc import Callable
from uuid import uuid4

from rig.storage import REGION
from rig.vendors import company
from rig.vendors.catalog import Table, bad_request
from rig.vendors.routes import READS, WRITES, Call, Operation
from rig.vendors.trust import JWT_TYPE, TOKEN_EXCHANGE, require, require_fields, verify
from rig.vendors.vendor import Vendor, endpoints, in_an_hour_ms, s3_credentials
from rig.wire import Json, Reply, Request

TOKEN_PATH = "/oidc/v1/token"
ACCOUNT_ID = "2f1c6a0e-5d0b-4c57-9d53-7a1e0c9b8f44"
SERVICE_PRINCIPAL, SECRET = "8d7e3b52-0a41-4f6c-b1de-93c5f2a7e610", "dose-stand-in"
PERSONAL_TOKEN = "dapi-stand-in"
OK = Reply(200, "OK", {"Content-Type": "text/plain"})


class Databricks(Vendor):
    kind = "unity"
    base = "/api/2.1/unity-catalog/iceberg-rest"
    warehouse = "main"
    prefix = "catalogs/main"
    served = (READS | WRITES).union(
        {Operation.RENAME, Operation.CREDENTIALS, Operation.METRICS, Operation.UPDATE_NAMESPACE}
    )
    ends_with_null_token = True
    etag_form = 'W/"{}"'

    def address(self) -> Json:
        return super().address() | {"account": ACCOUNT_ID}

    def config(self) -> Json:
        defaults = {
            "snapshot-loading-mode": "refs",
            "rest-page-size": "1000",
            "s3.delete-enabled": "false",
        }
        return {
            "defaults": defaults,
            "overrides": {"prefix": self.prefix},
            "endpoints": endpoints(self.served),
            "idempotency-key-lifetime": "PT1H",
        }

    def token_endpoints(self) -> dict[str, Callable[[Request], Reply]]:
        return {TOKEN_PATH: self._token}

    def login_address(self, login_type: str) -> dict[str, str]:
        return {"token-uri": self.url + TOKEN_PATH}

    def _token(self, request: Request) -> Reply:
        form = request.form
        unassigned = f"Scopes '{form.get('scope')}' are not assigned to the client"
        require(form.get("scope") == "all-apis", unassigned, "access_denied")
        if form.get("grant_type") == "client_credentials":
            require(request.authorization("Basic"), "the client must use HTTP Basic")
            is_known = request.client == (SERVICE_PRINCIPAL, SECRET)
            require(is_known, "Client authentication failed", "invalid_client")
            return self.issue(SERVICE_PRINCIPAL)

        require_fields(form, grant_type=TOKEN_EXCHANGE, subject_token_type=JWT_TYPE)
        client, secret = request.client
        require(not secret, "federation takes no secret")
        claims = verify(
            form.get("subject_token", ""),
            {
                self.issuers.gateway: ACCOUNT_ID,
                self.issuers.company: [ACCOUNT_ID, company.AUDIENCE],
            },
        )
        is_gateway = claims["iss"] == self.issuers.gateway
        if client is not None:
            require(client == SERVICE_PRINCIPAL, "there is no such service principal")
            subject = "floegate" if is_gateway else company.WORKLOAD
            require(claims["sub"] == subject, "no policy of the service principal has this subject")
            return self.issue(client, claims["exp"])
        user = claims.get("sub" if is_gateway else "email")
        require(user in company.EMAILS, f"the account has no user {user}")
        return self.issue(str(user), claims["exp"])

    def authenticate(self, request: Request) -> str:
        if request.authorization("Bearer") == PERSONAL_TOKEN:
            return "token-owner"
        return super().authenticate(request)

    def refuse_call(self, problem: str) -> Reply:
        return Reply(401, {"error_code": 401, "message": problem})

    def unrouted(self, request: Request) -> Reply:
        message = f"No API found for '{request.method} {request.path}'"
        return Reply(404, {"error_code": "ENDPOINT_NOT_FOUND", "message": message, "details": []})

    def perform(self, call: Call) -> Reply:
        reply = super().perform(call)
        return OK if call.request.method == "HEAD" or call.operation is Operation.METRICS else reply

    def stored_name(self, name: str) -> str:
        return name.lower()

    def page_size(self, call: Call) -> int:
        return int(call.request.query.get("pageSize", 0))

    def update_namespace(self, call: Call) -> Reply:
        raise bad_request("The etag is missing")

    def location(self, call: Call, name: str) -> str:
        return f"{self.catalog.root}/{uuid4()}/_iceberg"

    def table_extras(self, call: Call, table: Table) -> Json:
        """Credentials come whether or not they were asked for."""
        return {"config": self._keys() | {"client.region": REGION}, "storage-credentials": []}

    def credentials(self, call: Call) -> Reply:
        parent = self.table(call).metadata.location.removesuffix("/_iceberg")
        return Reply(200, {"storage-credentials": [{"prefix": parent, "config": self._keys()}]})

    def _keys(self) -> dict[str, str]:
        return s3_credentials(self.storage) | {"s3.session-token-expires-at-ms": in_an_hour_ms()}
