"""What Glue and S3 Tables share: an AWS account, SigV4 as botocore computes it, and STS."""

import datetime
import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from xml.sax.saxutils import escape

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from rig.storage import Storage
from rig.vendors.catalog import bad_request
from rig.vendors.routes import Call
from rig.vendors.trust import Issuers, LoginError, require, require_fields
from rig.vendors.vendor import HOUR, Vendor
from rig.wire import Json, Reply, Request

ACCOUNT = "111122223333"
REGION = "eu-west-1"
ACCESS_KEY, SECRET_KEY = "AKIDSTANDIN", "stand-in/secret+key"
ROLES = {name: f"arn:aws:iam::{ACCOUNT}:role/{name}" for name in ("analyst", "engineer", "partner")}
# The role `partner` trusts only a caller who gives it.
EXTERNAL_ID = "agreed-in-advance"
SIGNATURE = re.compile(
    r"Credential=(?P<key>[^/]+)/(?P<scope>[^,]+), ?"
    r"SignedHeaders=(?P<headers>[^,]+), ?Signature=(?P<signature>\w+)"
)
# AWS's own words, since only they tell a wrong login from a lack of rights.
UNKNOWN_KEY = "The security token included in the request is invalid."
WRONG_SIGNATURE = "The request signature we calculated does not match the signature you provided."
STS_CODES = {UNKNOWN_KEY: "InvalidClientTokenId", WRONG_SIGNATURE: "SignatureDoesNotMatch"}
MAX_CLOCK_SKEW = datetime.timedelta(minutes=5)


@dataclass(frozen=True)
class Key:
    who: str
    secret: str
    session_token: str | None = None


def role_session(role: object, name: object) -> str:
    """The identity that CloudTrail would show."""
    require(role in ROLES.values(), f"there is no role {role}")
    require(re.fullmatch(r"[\w+=,.@-]{2,64}", str(name or ""), re.ASCII), f"bad session {name}")
    return f"assumed-role/{str(role).rpartition('/')[2]}/{name}"


class AwsVendor(Vendor):
    base = "/iceberg"

    def __init__(self, storage: Storage, issuers: Issuers) -> None:
        super().__init__(storage, issuers)
        self.source_identities: list[str] = []
        self._keys = {ACCESS_KEY: Key("user/floegate", SECRET_KEY)}

    def address(self) -> Json:
        return super().address() | {"region": REGION}

    def token_endpoints(self) -> dict[str, Callable[[Request], Reply]]:
        return {"/": self._sts}

    def login_address(self, login_type: str) -> dict[str, str]:
        return {"sts-endpoint": self.url} if login_type == "sigv4" else {}

    def authenticate(self, request: Request) -> str:
        if request.authorization("Bearer"):
            return super().authenticate(request)
        return self._verify_signature(request, service=self.kind)

    def revoke_tokens(self) -> None:
        super().revoke_tokens()
        self._keys = {ACCESS_KEY: self._keys[ACCESS_KEY]}

    def refuse_call(self, problem: str) -> Reply:
        return Reply(403, {"message": problem})

    def refuse_login(self, request: Request, error: LoginError) -> Reply:
        code = STS_CODES.get(str(error), "AccessDenied")
        fields = f"<Type>Sender</Type><Code>{code}</Code><Message>{escape(str(error))}</Message>"
        return _xml(403, f"<ErrorResponse><Error>{fields}</Error></ErrorResponse>")

    def unrouted(self, request: Request) -> Reply:
        return _xml(404, "<UnknownOperationException/>")

    def page_size(self, call: Call) -> int:
        return min(100, int(call.request.query.get("pageSize", 100)))

    def perform(self, call: Call) -> Reply:
        if "\x1f" in call.namespace or call.request.query.get("parent"):
            raise bad_request("Multipart namespaces are not supported")
        return super().perform(call)

    def create_table(self, call: Call) -> Reply:
        if call.request.json.get("stage-create"):
            raise bad_request("The stage-create option is not supported")
        return super().create_table(call)

    def add_session(self, who: str) -> tuple[str, Key]:
        """Temporary credentials, under their access key."""
        key = Key(who, secrets.token_urlsafe(), secrets.token_urlsafe())
        access_key = f"ASIA{secrets.token_hex(8).upper()}"
        self._keys[access_key] = key
        return access_key, key

    def _verify_signature(self, request: Request, service: str) -> str:
        given = SIGNATURE.fullmatch(request.authorization("AWS4-HMAC-SHA256"))
        require(given and given["key"] in self._keys, UNKNOWN_KEY)
        assert given
        key, headers = self._keys[given["key"]], request.headers
        require(headers["X-Amz-Security-Token"] == key.session_token, UNKNOWN_KEY)

        signed = given["headers"].split(";")
        essential = {"host", "x-amz-date"} | {n.lower() for n in headers if "x-amz-" in n.lower()}
        require(essential <= set(signed), f"{sorted(essential)} must be signed")
        require(all(name in headers for name in signed), "a signed header is missing")
        moment = headers["X-Amz-Date"]
        skew = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(moment)
        require(abs(skew) < MAX_CLOCK_SKEW, "Signature expired")
        scope = f"{moment[:8]}/{REGION}/{service}/aws4_request"
        require(given["scope"] == scope, f"Credential should be scoped to {scope}")
        digest = hashlib.sha256(request.body).hexdigest()
        require(headers.get("X-Amz-Content-SHA256", digest) == digest, "wrong payload hash")

        values = {name: headers[name] for name in signed}
        same = AWSRequest(request.method, self.url + request.target, values, request.body)
        same.context["timestamp"] = moment
        signer: Any = SigV4Auth(Credentials(given["key"], key.secret), service, REGION)
        # botocore would leave out headers such as User-Agent, which a client is free to sign.
        signer.headers_to_sign = lambda unsigned: unsigned.headers
        canonical = signer.canonical_request(same)
        expected = signer.signature(signer.string_to_sign(same, canonical), same)
        require(given["signature"] == expected, WRONG_SIGNATURE)
        return key.who

    def _sts(self, request: Request) -> Reply:
        who = self._verify_signature(request, service="sts")
        require_fields(request.form, Version="2011-06-15")
        if request.form.get("Action") != "GetCallerIdentity":
            return self._assume_role(request.form)
        return _xml(
            200,
            '<GetCallerIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
            f"<GetCallerIdentityResult><Arn>arn:aws:iam::{ACCOUNT}:{who}</Arn>"
            f"<UserId>AIDASTANDIN</UserId><Account>{ACCOUNT}</Account>"
            "</GetCallerIdentityResult></GetCallerIdentityResponse>",
        )

    def _assume_role(self, form: dict[str, str]) -> Reply:
        require_fields(form, Action="AssumeRole")
        who = role_session(form.get("RoleArn"), form.get("RoleSessionName"))
        if form["RoleArn"] == ROLES["partner"]:
            require_fields(form, ExternalId=EXTERNAL_ID)
        lifetime = int(form.get("DurationSeconds", HOUR))
        require(900 <= lifetime <= HOUR, "DurationSeconds is outside what the role allows")
        if (source := form.get("SourceIdentity")) is not None:
            require(re.fullmatch(r"[\w+=,.@-]{2,256}", source, re.ASCII), "bad SourceIdentity")
            self.source_identities.append(source)

        access_key, key = self.add_session(who)
        self.logins.append(who)
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=lifetime)
        return _xml(
            200,
            '<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
            f"<AssumeRoleResult><Credentials><AccessKeyId>{access_key}</AccessKeyId>"
            f"<SecretAccessKey>{key.secret}</SecretAccessKey>"
            f"<SessionToken>{key.session_token}</SessionToken>"
            f"<Expiration>{expiry:%Y-%m-%dT%H:%M:%SZ}</Expiration></Credentials>"
            f"<AssumedRoleUser><Arn>arn:aws:sts::{ACCOUNT}:{who}</Arn>"
            f"<AssumedRoleId>AROASTANDIN:{form['RoleSessionName']}</AssumedRoleId>"
            "</AssumedRoleUser></AssumeRoleResult></AssumeRoleResponse>",
        )


def _xml(status: int, text: str) -> Reply:
    return Reply(status, text, {"Content-Type": "text/xml"})
