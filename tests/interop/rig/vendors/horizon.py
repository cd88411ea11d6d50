"""Snowflake's Horizon Catalog."""

import base64
import hashlib
from collections.abc import Callable

from rig.storage import REGION, Storage
from rig.vendors import company
from rig.vendors.catalog import CatalogError, Table, bad_request
from rig.vendors.routes import READS, VIEWS, WRITES, Call, Operation
from rig.vendors.trust import (
    Issuers,
    key_pair,
    require,
    require_fields,
    verify,
    verify_with_key,
)
from rig.vendors.vendor import HOUR, Vendor, endpoints, in_an_hour_ms, s3_credentials
from rig.wire import Json, Reply, Request

ACCOUNT = "acme-prod"
ACCOUNT_URL = f"https://{ACCOUNT}.snowflakecomputing.com"
WORKLOAD_AUDIENCE = "snowflakecomputing.com"
SERVICE_USER = "FLOEGATE"
ACCESS_TOKEN = "pat-stand-in"
ROLE_OF = {SERVICE_USER: "LOADER", "DANA@CORP.EXAMPLE": "ANALYST", "EMIL@CORP.EXAMPLE": "ENGINEER"}
# The config lists these, and a call to one is refused like a lack of rights.
REFUSED = VIEWS | {Operation.TRANSACTION, Operation.UPDATE_NAMESPACE, Operation.REGISTER}
INVALID_SCOPE = ("The scope is invalid", "invalid_scope")
FIXED_AT_CREATION = {"assign-uuid", "set-location", "upgrade-format-version"}


class Horizon(Vendor):
    kind = "horizon"
    base = "/polaris/api/catalog"
    token_path = f"{base}/v1/oauth/tokens"
    warehouse = prefix = "LAKE"
    served = READS | WRITES | {Operation.RENAME, Operation.CREDENTIALS, Operation.METRICS}
    home = "SALES"
    ends_with_null_token = True
    etag_form = 'W/"{}"'

    def __init__(self, storage: Storage, issuers: Issuers) -> None:
        super().__init__(storage, issuers)
        # Tables of another catalog, for which Snowflake vends nothing.
        self.externally_managed: set[str] = set()

    def address(self) -> Json:
        return super().address() | {"account": ACCOUNT}

    def config(self) -> Json:
        return {
            "defaults": {"default-base-location": ""},
            "overrides": {"prefix": self.prefix},
            "endpoints": endpoints(self.served - {Operation.CREDENTIALS} | REFUSED),
        }

    def token_endpoints(self) -> dict[str, Callable[[Request], Reply]]:
        return {self.token_path: self._token}

    def login_address(self, login_type: str) -> dict[str, str]:
        return {"token-uri": self.url + self.token_path}

    def _token(self, request: Request) -> Reply:
        form = request.form
        require_fields(form, grant_type="client_credentials")
        # Snowflake blames the scope for a client id too.
        require(not form.get("client_id"), *INVALID_SCOPE)
        secret = form.get("client_secret", "")
        if provider := request.headers["X-Snowflake-Workload-Identity-Provider"]:
            require(provider == "OIDC", "the user has no workload identity of this type")
            subjects = {self.issuers.gateway: "floegate", self.issuers.company: company.WORKLOAD}
            claims = verify(secret, dict.fromkeys(subjects, WORKLOAD_AUDIENCE))
            require(claims["sub"] == subjects[claims["iss"]], "no service user has this subject")
        elif "." in secret:
            self._verify_key_pair(secret)
        else:
            require(secret == ACCESS_TOKEN, "The client is not authorized", "unauthorized_client")
        return self.issue(_session(SERVICE_USER, [form.get("scope", "")]))

    def _verify_key_pair(self, token: str) -> None:
        user = f"{ACCOUNT.upper()}.{SERVICE_USER}"
        fingerprint = base64.b64encode(hashlib.sha256(key_pair().public_der).digest()).decode()
        issuer = f"{user}.SHA256:{fingerprint}"
        claims = verify_with_key(token, key_pair().public, issuer=issuer, audience=None)
        require(claims["sub"] == user, f"sub must be {user}")
        require(claims["exp"] - claims["iat"] <= HOUR, "the JWT lasts over an hour")

    def authenticate(self, request: Request) -> str:
        token = request.authorization("Bearer")
        if "." not in token:
            return super().authenticate(request)
        # External OAuth, with one security integration for each issuer.
        audiences: dict[str, str | list[str]] = {
            self.issuers.gateway: ACCOUNT_URL,
            self.issuers.company: company.AUDIENCE,
        }
        claims = verify(token, audiences)
        require(isinstance(claims.get("scp"), list), "scp must be a list of scopes")
        user = claims.get("sub" if claims["iss"] == self.issuers.gateway else "email", "")
        return _session(user.upper(), claims["scp"])

    def unrouted(self, request: Request) -> Reply:
        return Reply(404)

    def unserved(self, call: Call) -> Reply:
        raise CatalogError(403, "ForbiddenException", "Authorization failed")

    def create_table(self, call: Call) -> Reply:
        if call.request.json.get("stage-create"):
            raise bad_request("Staged create is not supported for Snowflake-managed tables")
        return super().create_table(call)

    def commit(self, call: Call) -> Reply:
        for update in call.request.json["updates"]:
            if update["action"] in FIXED_AT_CREATION or update.get("ref-name", "main") != "main":
                raise bad_request(f"This {update['action']} is not supported")
        return super().commit(call)

    def table_extras(self, call: Call, table: Table) -> Json:
        keys = self._keys(call) if call.wants_credentials else {}
        return {"config": {"client.region": REGION, **keys}}

    def credentials(self, call: Call) -> Reply:
        entry = {"prefix": self.table(call).metadata.location, "config": self._keys(call)}
        return Reply(200, {"storage-credentials": [entry]})

    def _keys(self, call: Call) -> dict[str, str]:
        if call.table in self.externally_managed:
            raise CatalogError(405, "UnsupportedOperationException", "Vending is not enabled")
        return s3_credentials(self.storage) | {"expiration-time": in_an_hour_ms()}


def _session(user: str, scopes: list[str]) -> str:
    require(user in ROLE_OF, f"the account has no user {user}")
    role = ROLE_OF[user]
    asked = [scope.upper() for scope in scopes]
    require(f"SESSION:ROLE:{role}" in asked, *INVALID_SCOPE)
    return f"{user} as {role}"
