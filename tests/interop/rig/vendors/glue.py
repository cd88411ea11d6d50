"""AWS Glue's Iceberg endpoint, and the token exchange of AWS Sign-In."""

from collections.abc import Callable
from dataclasses import replace

from rig.vendors.aws import ACCOUNT, REGION, AwsVendor, role_session
from rig.vendors.catalog import CatalogError, Table, bad_request
from rig.vendors.operations import Operations
from rig.vendors.routes import READS, VIEWS, WRITES, Call, Operation
from rig.vendors.trust import (
    ACCESS_TOKEN_TYPE,
    JWT_TYPE,
    TOKEN_EXCHANGE,
    LoginError,
    require,
    require_fields,
    verify,
)
from rig.wire import Json, Reply, Request

SIGN_IN_PATH = "/v1/token"
AUDIENCE = f"https://{REGION}.oauth.signin.aws"
ROLES_CLAIM = "https://aws.amazon.com/roles"
SESSION_CLAIM = "https://aws.amazon.com/role_session_name"


class Glue(AwsVendor):
    kind = "glue"
    warehouse = ACCOUNT
    prefix = f"catalogs/{ACCOUNT}"
    served = READS | WRITES | {Operation.UPDATE_NAMESPACE}

    def address(self) -> Json:
        return super().address() | {"default-location": self.catalog.root}

    def config(self) -> Json:
        defaults = {
            # Not the prefix that works.
            "prefix": ACCOUNT,
            "rest.sigv4-enabled": "true",
            "rest.signing-name": "glue",
            "rest.signing-region": REGION,
            "header.Content-Type": "application/x-amz-json-1.1",
        }
        return {"defaults": defaults, "overrides": {"prefix": self.prefix}}

    def token_endpoints(self) -> dict[str, Callable[[Request], Reply]]:
        return super().token_endpoints() | {SIGN_IN_PATH: self._sign_in}

    def login_address(self, login_type: str) -> dict[str, str]:
        return super().login_address(login_type) or {"token-uri": self.url + SIGN_IN_PATH}

    def _sign_in(self, request: Request) -> Reply:
        form = request.form
        require("Authorization" not in request.headers, "the exchange takes no client login")
        require_fields(
            form,
            grant_type=TOKEN_EXCHANGE,
            subject_token_type=JWT_TYPE,
            resource="glue.amazonaws.com",
        )
        for policy in form["scope"].split(" ") if "scope" in form else ():
            is_policy = policy.startswith(f"arn:aws:iam::{ACCOUNT}:policy/")
            require(is_policy, "scope is no policy", "invalid_scope")
        trusted = {self.issuers.gateway, self.issuers.company}
        claims = verify(form.get("subject_token", ""), dict.fromkeys(trusted, AUDIENCE))
        roles = claims.get(ROLES_CLAIM)
        role = roles[0] if isinstance(roles, list) and len(roles) == 1 else roles
        who = role_session(role, claims.get(SESSION_CLAIM))
        return self.issue(who, claims["exp"], issued_token_type=ACCESS_TOKEN_TYPE)

    def refuse_login(self, request: Request, error: LoginError) -> Reply:
        if request.path == SIGN_IN_PATH:
            return Reply(400, {"error": error.code, "message": str(error)})
        return super().refuse_login(request, error)

    def unrouted(self, request: Request) -> Reply:
        if request.method != "POST":
            return super().unrouted(request)
        output = {"__type": "com.amazon.coral.service#UnknownOperationException"}
        return Reply(200, {"Output": output, "Version": "1.0"})

    def unserved(self, call: Call) -> Reply:
        if call.operation in VIEWS | {Operation.RENAME}:
            raise CatalogError(406, "OperationNotSupportedException", "Glue lacks this endpoint")
        return super().unserved(call)

    def error(self, error: CatalogError) -> Reply:
        if error.status == 400:
            error.kind = "InvalidInputException"
        return replace(super().error(error), headers={"x-amzn-ErrorType": error.kind})

    def stored_name(self, name: str) -> str:
        return name.lower()

    def location(self, call: Call, name: str) -> str:
        if not (location := call.request.json.get("location")):
            raise bad_request("Location information cannot be null")
        return str(location)

    def drop_table(self, call: Call) -> Reply:
        if call.purges:
            raise bad_request("PurgeRequested cannot be true for tables on S3")
        return super().drop_table(call)

    def describe(self, table: Table) -> Json:
        described = super().describe(table)
        described["metadata"].setdefault("current-snapshot-id", -1)
        described["metadata"] |= {"metadata-log": [], "statistics-files": []}
        return described

    def table_extras(self, call: Call, table: Table) -> Json:
        own = {"metadata_location": table.metadata_location, "table_type": "ICEBERG"}
        return {"config": table.metadata.properties | own}


class GlueOverS3Tables(Glue):
    """A table bucket shown as a catalog of Glue. It chooses locations itself, and purges."""

    warehouse = f"{ACCOUNT}:s3tablescatalog/lake"
    prefix = f"catalogs/{ACCOUNT}:s3tablescatalog:lake"
    address = AwsVendor.address
    location = Operations.location
    drop_table = Operations.drop_table
