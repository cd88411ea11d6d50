"""A self-signed certificate for a server on loopback."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

DAY = datetime.timedelta(days=1)


def write_certificate(folder: Path, *hosts: str) -> None:
    """Writes `cert.pem` and `key.pem`, for the address and for `hosts`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    addresses = x509.SubjectAlternativeName([loopback, *map(x509.DNSName, hosts)])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - DAY, now + DAY)
    certificate = draft.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    (folder / "cert.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "key.pem").write_bytes(private)
