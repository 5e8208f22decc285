"""Ed25519 keys, and signatures of a manifest as in-toto statements in DSSE envelopes."""

import base64
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.hashing import hash_bytes

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:driftlab:bundle:v1"

# cryptography and securesystemslib are imported on use: most runs are not signed.


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @property
    def id(self) -> str:
        return hash_bytes(self.raw)

    def check(self, envelope: dict[str, Any], file: str = layout.SIGNATURE) -> None:
        from securesystemslib.dsse import Envelope
        from securesystemslib.exceptions import VerificationError

        # DSSE's keyid is an optional, unsigned hint, but the library tries no other key.
        for signature in envelope["signatures"]:
            named = envelope | {"signatures": [{"keyid": self.id, "sig": signature["sig"]}]}
            with suppress(VerificationError):
                Envelope.from_dict(named).verify([self.as_sslib_key()], 1)
                return
        raise BundleError(f"{file} holds no valid signature by the key {self.id}")

    def as_sslib_key(self) -> Any:
        from securesystemslib.signer import SSlibKey

        return SSlibKey(self.id, "ed25519", "ed25519", {"public": self.raw.hex()})


@dataclass(frozen=True)
class SigningKey:
    private: Any

    @property
    def public(self) -> PublicKey:
        return PublicKey(self.private.public_key().public_bytes_raw())

    @property
    def id(self) -> str:
        return self.public.id

    def attest(self, run_id: str, manifest_hash: str) -> dict[str, Any]:
        return self.sign(statement(manifest_hash, {"run_id": run_id}))

    def sign(self, payload: dict[str, Any]) -> dict[str, Any]:
        from securesystemslib.dsse import Envelope
        from securesystemslib.signer import CryptoSigner

        envelope = Envelope(json.dumps(payload).encode(), PAYLOAD_TYPE, {})
        envelope.sign(CryptoSigner(self.private, self.public.as_sslib_key()))
        signed: dict[str, Any] = envelope.to_dict()
        return signed


def statement(
    manifest_hash: str, predicate: dict[str, Any], kind: str = PREDICATE_TYPE
) -> dict[str, Any]:
    digest = {"sha256": manifest_hash.removeprefix("sha256:")}
    return {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": layout.MANIFEST, "digest": digest}],
        "predicateType": kind,
        "predicate": predicate,
    }


def statement_in(envelope: dict[str, Any]) -> Any:
    """Return the in-toto statement, or None for another payload type. No signature is checked."""
    payload = json.loads(base64.b64decode(envelope["payload"], "-_", validate=True))
    return payload if envelope["payloadType"] == PAYLOAD_TYPE else None


def generate_keys(path: Path) -> PublicKey:
    """Write a private key to `path`, readable only by its owner, and its public key to `.pub`."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    public_path = path.with_name(path.name + ".pub")
    for existing in filter(os.path.lexists, (path, public_path)):
        raise DriftlabError(f"{existing} exists, and a key is never replaced. Choose another path.")
    key = Ed25519PrivateKey.generate()
    pem = serialization.Encoding.PEM
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
    public_path.write_bytes(
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    return SigningKey(key).public


def load_signing_key(path: Path, option: str = "sign_key") -> SigningKey:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    advice = f"Set {option} to the private key that `driftlab keygen` wrote, the file without .pub."
    return SigningKey(
        _load_key(path, lambda pem: load_pem_private_key(pem, None), Ed25519PrivateKey, advice)
    )


def load_public_key(path: Path) -> PublicKey:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    advice = "Give the .pub file that `driftlab keygen` wrote."
    return PublicKey(
        _load_key(path, load_pem_public_key, Ed25519PublicKey, advice).public_bytes_raw()
    )


def _load_key(path: Path, parse: Any, kind: type, advice: str) -> Any:
    from cryptography.exceptions import UnsupportedAlgorithm

    try:
        key = parse(path.read_bytes())
    except OSError as error:
        raise DriftlabError(f"Cannot read the key {path}: {error.strerror}. {advice}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, kind):
        raise DriftlabError(f"{path} is not an unencrypted {kind.__name__} in PEM form. {advice}")
    return key
