"""Certificates and keys for OPC UA, read by their content: asyncua would take a PEM file named `.crt` for DER."""

from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from coilsight.errors import InputError
from coilsight.files import read_bytes
from coilsight.limits import MAX_SETTINGS_BYTES

_PEM = b"-----BEGIN"
_DER = serialization.Encoding.DER


class Identity(NamedTuple):
    """An application's certificate and key in DER, and the URI by which the certificate names it."""

    certificate: bytes
    key: bytes
    uri: str


def read_certificate(path: Path) -> bytes:
    """A PEM or DER certificate, as DER."""
    data = read_bytes(path, max_bytes=MAX_SETTINGS_BYTES)
    load = x509.load_pem_x509_certificate if _PEM in data else x509.load_der_x509_certificate
    try:
        certificate = load(data)
        certificate.public_key(), certificate.extensions
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension) as error:
        raise InputError(f"{path} is no certificate in PEM or DER") from error
    return certificate.public_bytes(_DER)


def read_identity(certificate_path: Path, key_path: Path) -> Identity:
    """A certificate with its key, checked for what OPC UA asks of them."""
    certificate = x509.load_der_x509_certificate(der := read_certificate(certificate_path))
    data = read_bytes(key_path, max_bytes=MAX_SETTINGS_BYTES)
    load = serialization.load_pem_private_key if _PEM in data else serialization.load_der_private_key
    try:
        key = load(data, None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise InputError(f"{key_path} is no private key in PEM or DER without a passphrase") from error
    if not isinstance(key, rsa.RSAPrivateKey) or key.public_key() != certificate.public_key():
        raise InputError(f"{key_path} is not the RSA key of {certificate_path}")
    uris = [
        uri
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier)
    ]
    if not uris:
        raise InputError(f"{certificate_path} names no application; it needs a subjectAltName of URI:urn:...")
    plain = key.private_bytes(_DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Identity(der, plain, uris[0])
