"""Short-lived P-256 certificates, the kind that eclusa issues, made by the openssl command."""

from dataclasses import dataclass
from pathlib import Path

from processes import Command, Launcher


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path


def make_ca(launcher: Launcher) -> Identity:
    return _make(launcher, f"{launcher.folder.name}-ca", [
        "-addext", "basicConstraints=critical,CA:TRUE",
        "-addext", "keyUsage=critical,keyCertSign",
    ])


def make_leaf(launcher: Launcher, ca: Identity, host: str) -> Identity:
    return _make(launcher, host, [
        "-CA", ca.certificate, "-CAkey", ca.key,
        "-addext", f"subjectAltName=DNS:{host},DNS:*.{host}",
        "-addext", "keyUsage=critical,digitalSignature",
        "-addext", "extendedKeyUsage=serverAuth",
    ])


def _make(launcher: Launcher, name: str, options: Command) -> Identity:
    # haproxy looks for a key under the certificate's name plus ".key".
    identity = Identity(launcher.folder / f"{name}.pem", launcher.folder / f"{name}.pem.key")
    launcher.run([
        "openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}",
        "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
        "-addext", "subjectKeyIdentifier=hash",
        "-out", identity.certificate, "-keyout", identity.key,
        *options,
    ])
    return identity
