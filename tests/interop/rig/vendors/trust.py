"""Checking signed tokens as a vendor does, and the key pair that the tests register with them."""

import datetime
from dataclasses import dataclass
from functools import cache, cached_property

import jwt
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from rig.wire import Json

DISCOVERY = "/.well-known/openid-configuration"
TOKEN_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
JWT_TYPE = "urn:ietf:params:oauth:token-type:jwt"
ACCESS_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:access_token"
REQUIRED_CLAIMS = ["iss", "sub", "iat", "exp"]


class LoginError(Exception):
    """A wrong login. Each vendor words it in its own way."""

    def __init__(self, problem: str, code: str = "invalid_grant") -> None:
        super().__init__(problem)
        # OAuth's `error`, where a token endpoint refuses.
        self.code = code


def require(condition: object, problem: str, code: str = "invalid_grant") -> None:
    if not condition:
        raise LoginError(problem, code)


def require_fields(form: dict[str, str], **expected: str | None) -> None:
    """A field that is expected as None must be absent."""
    for name, value in expected.items():
        require(form.get(name) == value, f"{name} must be {value or 'absent'}")


@dataclass(frozen=True)
class Issuers:
    """Whom the vendors' accounts were set up to trust."""

    gateway: str
    company: str


def unverified(token: str) -> tuple[Json, Json]:
    """The header and claims."""
    try:
        parts = jwt.decode_complete(token, options={"verify_signature": False})
    except jwt.PyJWTError as error:
        raise LoginError(f"not a JWT: {error}") from error
    return parts["header"], parts["payload"]


def verify_with_key(
    token: str,
    key: rsa.RSAPublicKey,
    *,
    issuer: str,
    audience: str | list[str] | None,
    required: list[str] = REQUIRED_CLAIMS,
    algorithm: str = "RS256",
) -> Json:
    bound = jwt.Key.load(key, algorithm)
    try:
        return jwt.decode(
            token, bound, [algorithm], {"require": required}, issuer=issuer, audience=audience
        )
    except jwt.PyJWTError as error:
        raise LoginError(f"the JWT is not valid: {error}") from error


def verify(token: str, audiences: dict[str, str | list[str]]) -> Json:
    """The claims of a token from one of the issuers in `audiences`, whose keys are discovered."""
    header, claims = unverified(token)
    issuer = claims.get("iss", "")
    require(issuer in audiences, f"the issuer {issuer} is not trusted")
    document = requests.get(issuer + DISCOVERY, timeout=60).json()
    require(document["issuer"] == issuer, "the discovery document names another issuer")
    # IAM takes no provider whose document lacks these.
    for supported in ("response_types", "subject_types", "id_token_signing_alg_values"):
        require(document.get(f"{supported}_supported"), f"discovery lacks {supported}_supported")
    published = requests.get(document["jwks_uri"], timeout=60).json()["keys"]
    keys = [key for key in published if key["kid"] == header.get("kid")]
    require(keys, "the issuer publishes no such key")
    return verify_with_key(token, jwt.PyJWK(keys[0]).key, issuer=issuer, audience=audiences[issuer])


class KeyPair:
    def __init__(self) -> None:
        self.private = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.public = self.private.public_key()

    @property
    def private_pem(self) -> str:
        encoded = self.private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return encoded.decode()

    @property
    def public_der(self) -> bytes:
        return self.public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)

    @cached_property
    def certificate(self) -> x509.Certificate:
        name = x509.Name.from_rfc4514_string("CN=floegate")
        now = datetime.datetime.now(datetime.UTC)
        return (
            x509.CertificateBuilder(name, name, self.public, x509.random_serial_number())
            .not_valid_before(now)
            .not_valid_after(now + datetime.timedelta(days=1))
            .sign(self.private, hashes.SHA256())
        )

    @property
    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(Encoding.PEM).decode()


@cache
def key_pair(name: str = "registered") -> KeyPair:
    """The same pair for the same name. The vendors know only the default one."""
    return KeyPair()
