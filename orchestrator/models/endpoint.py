"""Where a model's requests go, and which key may go with them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from actors.model.protocol import ModelError
from orchestrator.urls import secrets_in


@dataclass(frozen=True)
class Provider:
    id: str  # as genai-prices, and the extras of pydantic-ai, spell it
    span_name: str  # as OpenTelemetry spells it
    url: str
    url_variable: str
    key_variables: tuple[str, ...]


_OPENAI = Provider("openai", "openai", "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",))
APIS = {
    "openai": _OPENAI,
    "openai-chat": _OPENAI,
    "anthropic": Provider(
        "anthropic", "anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",)
    ),
    "google": Provider(
        "google",
        "gcp.gemini",
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ),
}
_ALIASES = {"gemini": "google", "openai-responses": "openai"}


def parse_spec(spec: str) -> tuple[str, str]:
    """The API and the model's name in "API:NAME". The name may hold colons itself."""
    api, _, name = (part.strip() for part in spec.partition(":"))
    api = _ALIASES.get(api.lower(), api.lower())
    if api in APIS and name:
        return api, name
    problem = f"names the unknown provider {api!r}" if name else "is not of the form PROVIDER:NAME"
    raise ValueError(
        f"The model {spec!r} {problem}. Write openai:NAME, anthropic:NAME or google:NAME. "
        "For a local or other OpenAI-compatible server, write openai-chat:NAME and set OPENAI_BASE_URL."
    )


def _origin(url: str, setting: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
    except ValueError:
        pass
    # The value is left out, since it may hold a password.
    raise ModelError(f"{setting} is not an HTTP URL. Write it like http://localhost:8080/v1")


@dataclass(frozen=True)
class ModelEndpoint:
    provider: Provider
    url: str = field(repr=False)
    key: str = field(repr=False)
    origin: str
    """Scheme, host and port: the part of the URL that is safe to show."""
    from_environment: bool
    """Whether the credentials in the environment were meant for this server."""
    has_provider_key: bool

    @classmethod
    def find(cls, provider: Provider, base_url: str | None, api_key: str | None) -> "ModelEndpoint":
        usual = os.environ.get(provider.url_variable, "").strip() or provider.url
        url = usual if base_url is None else base_url.strip()
        origin = _origin(url, provider.url_variable if base_url is None else "base_url")
        from_environment = url.rstrip("/") == usual.rstrip("/") or origin == _origin(provider.url, "")
        provider_key = next(filter(None, map(os.environ.get, provider.key_variables)), "").strip()
        key = (provider_key if from_environment else "") if api_key is None else api_key.strip()
        return cls(provider, url, key, origin, from_environment, bool(key) and key == provider_key)

    @property
    def hosted(self) -> bool:
        return self.origin == _origin(self.provider.url, "")

    @property
    def key_setting(self) -> str:
        variables = " or ".join(self.provider.key_variables)
        return variables if self.from_environment else "ProviderModel(api_key=...)"

    def check_key(self) -> None:
        if self.hosted and not self.key:
            raise ModelError(
                f"There is no key for {self.origin}. Set {self.key_setting}, "
                f"or set {self.provider.url_variable} to use a local server."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise ModelError(f"The key in {self.key_setting} has a character that no key has. Copy it again.")

    def redact(self, text: str, others: Iterable[str] = ()) -> str:
        """Servers echo credentials in their errors, and HTTP libraries quote URLs."""
        for secret in sorted({self.key, *secrets_in(self.url), *others}, key=len, reverse=True):
            if len(secret) > 3:  # Anything shorter is a placeholder, and part of ordinary words.
                text = text.replace(secret, "[redacted]")
        return text
