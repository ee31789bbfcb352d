"""A company's own certificate authorities, sound unless a test asks otherwise."""
import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from .pki import DAY, PEM


def key_usage(signs_certificates):
    return x509.KeyUsage(True, False, False, False, False, signs_certificates, True, False, False)


class CompanyCa:
    """With no parent it is a root. Each of `changes` is an extension and whether it is critical,
    or None to leave the one of that name out."""

    def __init__(self, name, parent=None, *, key=None, start=-2 * DAY, end=365 * DAY, **changes):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        self.parent, signer = parent, parent or self
        extensions = {
            "basic": (x509.BasicConstraints(True, None), True),
            "usage": (key_usage(True), True),
            "own_id": (x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()), False),
            "parent_id": parent and (
                x509.AuthorityKeyIdentifier.from_issuer_public_key(parent.key.public_key()), False),
            **changes,
        }
        now = datetime.datetime.utcnow()
        builder = x509.CertificateBuilder(signer.name, self.name, self.key.public_key(),
                                          x509.random_serial_number(), now + start, now + end)
        for extension in filter(None, extensions.values()):
            builder = builder.add_extension(*extension)
        self.certificate = builder.sign(signer.key, hashes.SHA256())

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM).decode()

    @property
    def chain(self):
        return self.pem + (self.parent.chain if self.parent else "")

    def key_pem(self, passphrase=None, form=serialization.PrivateFormat.PKCS8):
        encryption = (serialization.BestAvailableEncryption(passphrase.encode()) if passphrase
                      else serialization.NoEncryption())
        return self.key.private_bytes(PEM, form, encryption).decode()
