"""The keys that encrypt push configurations and sign page tokens, and the secret that they come from."""

import base64
import os
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

VARIABLE = "ORCHESTRATOR_SECRET"
SHORTEST = 32
_MAKE_ONE = "To make one: openssl rand -hex 32"


class SecretError(ValueError):
    """The secret is missing or unfit. The message never holds it."""


class Undecryptable(Exception):
    """None of the secrets encrypted this, or it was changed since."""


class Keys:
    """The first secret encrypts and signs. All of them decrypt and verify, which allows rotation."""

    def __init__(self, secrets: Sequence[str]) -> None:
        if not secrets or any(len(secret) < SHORTEST for secret in secrets):
            raise SecretError(
                f"{VARIABLE} takes one or more secrets, separated by commas, "
                f"each of at least {SHORTEST} characters. {_MAKE_ONE}"
            )
        self._fernet = MultiFernet(
            Fernet(base64.urlsafe_b64encode(_derive(secret, b"encryption"))) for secret in secrets
        )
        self.page_keys = [_derive(secret, b"page tokens") for secret in secrets]

    @classmethod
    def load(cls, store: str | os.PathLike[str], environ: Mapping[str, str] | None = None) -> "Keys":
        """The keys for a store, given as for `--store`. A SQLite store's folder must exist."""
        environ = os.environ if environ is None else environ  # as a default, help() would print its keys
        location = os.fspath(store)
        if VARIABLE in environ:
            return cls(_split(environ[VARIABLE]))
        if "://" in location:
            raise SecretError(
                f"A Redis store needs {VARIABLE}, set to the same value on every server. {_MAKE_ONE}"
            )
        if location == ":memory:":
            return cls([secrets.token_hex(32)])
        path = secret_file(location)
        try:
            if not path.exists():
                _make(path)
            return cls(_split(path.read_text("utf-8-sig").strip().removeprefix(f"{VARIABLE}=")))
        except OSError as error:
            raise SecretError(
                f"The secret in {path} cannot be used: {error.strerror}. Fix that, or set {VARIABLE}."
            ) from None
        except ValueError:
            raise SecretError(
                f"{path} holds no usable secret, and was left as it is. Restore it, "
                "or delete it to start again without the push configurations stored so far."
            ) from None

    def encrypt(self, data: bytes) -> bytes:
        return self._fernet.encrypt(data)

    def decrypt(self, data: bytes) -> bytes:
        try:
            return self._fernet.decrypt(data)
        except InvalidToken:
            raise Undecryptable(f"No secret in {VARIABLE} decrypts it. Put the former one back.") from None


def secret_file(store: str | os.PathLike[str]) -> Path:
    """File tools never reach a `.env`. Its own folder lets it be ignored beside a user's .gitignore too."""
    path = Path(store).expanduser().resolve()
    return path.with_name(f"{path.name}-secret") / ".env"


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _derive(secret: str, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=b"skill-orchestrator", info=purpose).derive(os.fsencode(secret))


def _make(path: Path) -> None:
    """A link appears whole and never replaces a file, so servers that start together agree on one secret."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    (path.parent / ".gitignore").write_text("*\n")
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".env.") as draft:
        draft.write(f"{VARIABLE}={secrets.token_hex(32)}\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
