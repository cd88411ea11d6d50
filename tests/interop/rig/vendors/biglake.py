"""Google's BigLake catalog, its OAuth endpoint and its Security Token Service."""

import json
from collections.abc import Callable
from urllib.parse import unquote
from uuid import uuid4

from rig.storage import Storage
from rig.vendors import company
from rig.vendors.catalog import CatalogError, Table, bad_request
from rig.vendors.routes import READS, WRITES, Call, Operation
from rig.vendors.trust import (
    ACCESS_TOKEN_TYPE,
    JWT_BEARER,
    JWT_TYPE,
    TOKEN_EXCHANGE,
    Issuers,
    key_pair,
    require,
    require_fields,
    unverified,
    verify,
    verify_with_key,
)
from rig.vendors.vendor import HOUR, Vendor, endpoints, in_an_hour_ms
from rig.wire import Json, Reply, Request

PROJECT = "acme-lake"
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
SERVICE_ACCOUNT, KEY_ID = f"floegate@{PROJECT}.iam.gserviceaccount.com", "4f1d2c"
WORKLOAD_POOL = "//iam.googleapis.com/projects/4711/locations/global/workloadIdentityPools/data"
WORKFORCE_POOL = "//iam.googleapis.com/locations/global/workforcePools/staff"
# A workforce provider takes tokens whose audience is the client id that it was given.
WORKFORCE_CLIENT = "floegate-workforce"
TOKEN_TYPES = (JWT_TYPE, "urn:ietf:params:oauth:token-type:id_token")
STORAGE_TOKEN = "ya29.downscoped"
STATUSES = {
    "BadRequestException": "INVALID_ARGUMENT",
    "NotAuthorizedException": "UNAUTHENTICATED",
    "ForbiddenException": "PERMISSION_DENIED",
    "AlreadyExistsException": "ALREADY_EXISTS",
    "CommitFailedException": "ABORTED",
}


class BigLake(Vendor):
    """In vending mode, which is the stricter of its two."""

    kind = "biglake"
    base = "/iceberg/v1/restcatalog"
    warehouse = "gs://acme-lake"
    prefix = "projects/4711/catalogs/acme-lake"
    served = READS | WRITES | {Operation.UPDATE_NAMESPACE, Operation.CREDENTIALS, Operation.METRICS}
    etag_form = "{}"

    def __init__(self, storage: Storage, issuers: Issuers) -> None:
        super().__init__(storage, issuers)
        self.unreachable_regions: list[str] = []

    def address(self) -> Json:
        return super().address() | {"project": PROJECT}

    def config(self) -> Json:
        mode = "CREDENTIAL_MODE_VENDED_CREDENTIALS"
        return {
            "defaults": {"prefix": self.prefix, "table-defaults.format-version": "2"},
            "overrides": {"prefix": self.prefix, "catalog_credential_mode": mode},
            "endpoints": endpoints(self.served),
        }

    def token_endpoints(self) -> dict[str, Callable[[Request], Reply]]:
        return {"/token": self._service_account_token, "/v1/token": self._federated_token}

    def login_address(self, login_type: str) -> dict[str, str]:
        return {"token-uri": self.url + ("/token" if login_type == "key-pair" else "/v1/token")}

    def _service_account_token(self, request: Request) -> Reply:
        require_fields(request.form, grant_type=JWT_BEARER)
        assertion = request.form.get("assertion", "")
        require(unverified(assertion)[0].get("kid", KEY_ID) == KEY_ID, "there is no such key")
        claims = verify_with_key(
            assertion,
            key_pair().public,
            issuer=SERVICE_ACCOUNT,
            audience="https://oauth2.googleapis.com/token",
            required=["iat", "exp", "scope"],
        )
        invalid = "Invalid OAuth scope or ID token audience provided."
        require(claims["scope"] == SCOPE, invalid, "invalid_scope")
        # Another subject would ask to act for a user of the domain.
        require(claims.get("sub", SERVICE_ACCOUNT) == SERVICE_ACCOUNT, "delegation is not allowed")
        require(claims["exp"] - claims["iat"] <= HOUR, "the JWT lasts over an hour")
        return self.issue(SERVICE_ACCOUNT)

    def _federated_token(self, request: Request) -> Reply:
        form = request.form
        require_fields(
            form, grant_type=TOKEN_EXCHANGE, scope=SCOPE, requested_token_type=ACCESS_TOKEN_TYPE
        )
        require(form.get("subject_token_type") in TOKEN_TYPES, "wrong subject_token_type")
        provider = form.get("audience", "")
        pool, _, name = provider.partition("/providers/")
        issuers = {"gateway": self.issuers.gateway, "company": self.issuers.company}
        require(pool in (WORKLOAD_POOL, WORKFORCE_POOL) and name in issuers, "no such provider")
        audiences = [provider, f"https:{provider}"]
        if pool == WORKFORCE_POOL:
            audiences = [WORKFORCE_CLIENT, company.AUDIENCE]
            options = json.loads(unquote(form.get("options", "{}")))
            require(options.get("userProject") == PROJECT, "options must name the userProject")
        claims = verify(form.get("subject_token", ""), {issuers[name]: audiences})
        who = f"{pool.rpartition('/')[2]}/subject/{claims['sub']}"
        return self.issue(who, claims["exp"], issued_token_type=ACCESS_TOKEN_TYPE)

    def authenticate(self, request: Request) -> str:
        who = super().authenticate(request)
        if request.headers["x-goog-user-project"] != PROJECT:
            raise CatalogError(403, "ForbiddenException", "The API needs a quota project")
        return who

    def error(self, error: CatalogError) -> Reply:
        status = "NOT_FOUND" if error.status == 404 else STATUSES.get(error.kind)
        body = {"code": error.status, "message": str(error), "status": status}
        return Reply(error.status, {"error": body})

    def unrouted(self, request: Request) -> Reply:
        return Reply(404, headers={"Content-Type": "text/html"})

    def perform(self, call: Call) -> Reply:
        if (call.table or call.operation is Operation.CREATE_TABLE) and not call.wants_credentials:
            raise bad_request("X-Iceberg-Access-Delegation must contain vended-credentials")
        return super().perform(call)

    def page_size(self, call: Call) -> int:
        return 100

    def page(self, call: Call, key: str, items: list[object]) -> Json:
        more = {"unreachable": self.unreachable_regions} if key == "namespaces" else {}
        return super().page(call, key, items) | more

    def change_properties(self, call: Call) -> Json:
        changes = super().change_properties(call)
        changes["added"] = changes.pop("updated")
        return changes

    def location(self, call: Call, name: str) -> str:
        home = f"{self.catalog.root}/{call.namespace}/"
        location = call.request.json.get("location") or home + name
        if not location.startswith(home):
            raise bad_request("A table's location must be under its namespace's")
        return f"{location}/{uuid4().hex[:16]}"

    def table_extras(self, call: Call, table: Table) -> Json:
        keys = {
            "gcs.oauth2.token": STORAGE_TOKEN,
            "gcs.oauth2.token_expires_at": in_an_hour_ms(),
            "expiration-time": in_an_hour_ms(),
        }
        entry = {"prefix": table.metadata.location, "config": keys}
        return {"config": keys, "storage-credentials": [entry]}

    def credentials(self, call: Call) -> Reply:
        entries = self.table_extras(call, self.table(call))["storage-credentials"]
        return Reply(200, {"storage-credentials": entries})
