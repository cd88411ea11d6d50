"""Microsoft OneLake's table API, read-only as documented, and Entra's token endpoint."""

import base64
from collections.abc import Callable
from http import HTTPStatus

from cryptography.hazmat.primitives import hashes

from rig.vendors import company
from rig.vendors.catalog import CatalogError
from rig.vendors.routes import READS, VIEWS, WRITES, Call, Operation
from rig.vendors.trust import (
    JWT_BEARER,
    key_pair,
    require,
    require_fields,
    unverified,
    verify,
    verify_with_key,
)
from rig.vendors.vendor import Vendor, endpoints, in_an_hour_ms
from rig.wire import Json, Reply, Request

TENANT = "6b0f4e7a-91c2-4d38-a5e6-0c7d2b1f9a83"
TOKEN_PATH = f"/{TENANT}/oauth2/v2.0/token"
APP, SECRET = "c3a9d1f0-27be-4e85-8f14-5d6b0a7c2e91", "entra~stand.in"
ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
FEDERATION_AUDIENCE = "api://AzureADTokenExchange"
STORAGE_HOST = "onelake.dfs.fabric.microsoft.com"
# For each algorithm, the header that names the certificate, and its hash.
THUMBPRINTS = {"PS256": ("x5t#S256", hashes.SHA256()), "RS256": ("x5t", hashes.SHA1())}


class OneLake(Vendor):
    kind = "onelake"
    base = "/iceberg"
    warehouse = prefix = "finance/ledger.Lakehouse"
    served = READS | {Operation.CREDENTIALS}
    home = "dbo"
    ends_with_null_token = True

    def address(self) -> Json:
        return super().address() | {"tenant": TENANT}

    def config(self) -> Json:
        listed = endpoints(self.served | WRITES | {Operation.RENAME})
        return {"defaults": {}, "overrides": {"prefix": self.prefix}, "endpoints": listed}

    def token_endpoints(self) -> dict[str, Callable[[Request], Reply]]:
        return {TOKEN_PATH: self._token}

    def login_address(self, login_type: str) -> dict[str, str]:
        return {"token-uri": self.url + TOKEN_PATH}

    def _token(self, request: Request) -> Reply:
        form = request.form
        _verify_scope(form.get("scope", ""))
        self._verify_app(request)
        if form.get("grant_type") == "client_credentials":
            return self.issue(APP)
        require_fields(form, grant_type=JWT_BEARER, requested_token_use="on_behalf_of")
        # The company's provider plays Entra's part as the issuer of people's tokens.
        claims = verify(form.get("assertion", ""), {self.issuers.company: company.AUDIENCE})
        require(claims["sub"] in company.STAFF, "the user is not assigned to the application")
        return self.issue(claims["email"])

    def _verify_app(self, request: Request) -> None:
        app, secret = request.client
        require(app == APP, "there is no such application")
        if (assertion := request.form.get("client_assertion")) is None:
            invalid = "AADSTS7000215: Invalid client secret provided."
            require(secret == SECRET, invalid, "invalid_client")
            return
        require(not secret, "a secret and an assertion exclude each other")
        require_fields(request.form, client_assertion_type=ASSERTION_TYPE)
        if unverified(assertion)[1].get("iss") == APP:
            self._verify_certificate(assertion)
        else:
            subjects = {self.issuers.gateway: "floegate", self.issuers.company: company.WORKLOAD}
            claims = verify(assertion, dict.fromkeys(subjects, FEDERATION_AUDIENCE))
            require(claims["sub"] == subjects[claims["iss"]], "no federated credential matches")

    def _verify_certificate(self, assertion: str) -> None:
        header = unverified(assertion)[0]
        require(header["alg"] in THUMBPRINTS, "the algorithm is not supported")
        name, digest = THUMBPRINTS[header["alg"]]
        thumbprint = base64.urlsafe_b64encode(key_pair().certificate.fingerprint(digest)).decode()
        require(header.get(name, "").rstrip("=") == thumbprint.rstrip("="), f"{name} is unknown")
        claims = verify_with_key(
            assertion,
            key_pair().public,
            issuer=APP,
            audience=self.url + TOKEN_PATH,
            required=["sub", "jti", "exp"],
            algorithm=header["alg"],
        )
        require(claims["sub"] == APP, "sub must be the application")

    def error(self, error: CatalogError) -> Reply:
        code = HTTPStatus(error.status).phrase.replace(" ", "")
        body = {"code": code, "message": str(error), "target": None, "details": None}
        return Reply(error.status, {"error": body})

    def unrouted(self, request: Request) -> Reply:
        return self.error(CatalogError(404, "", "The endpoint was not found"))

    def unserved(self, call: Call) -> Reply:
        is_missing = call.operation in WRITES | VIEWS | {Operation.RENAME}
        return super().unserved(call) if is_missing else Reply(405)

    def credentials(self, call: Call) -> Reply:
        self.table(call)
        keys = {f"adls.sas-token.{STORAGE_HOST}": "sp=rl&sig=x", "expiration-time": in_an_hour_ms()}
        # Not the form in which the table's location is written.
        prefix = f"https://{STORAGE_HOST}/{self.prefix}/Tables/{call.table}"
        return Reply(200, {"storage-credentials": [{"prefix": prefix, "config": keys}]})


def _verify_scope(scope: str) -> None:
    resource = scope.removesuffix("/.default")
    malformed = f"AADSTS1002012: The provided value for scope {scope} is not valid."
    require(resource != scope, malformed, "invalid_scope")
    unknown = f"AADSTS500011: The resource principal named {resource} was not found in the tenant."
    require(resource == "https://storage.azure.com", unknown, "invalid_resource")
