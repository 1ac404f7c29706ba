"""Where a model's requests go, and which key may go with them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from urllib.parse import urlsplit

from actors.model.protocol import ModelError
from orchestrator.models.library import family, provider_families
from orchestrator.urls import secrets_in


@dataclass(frozen=True)
class Provider:
    id: str  # as genai-prices, and the extras of pydantic-ai, spell it
    span_name: str  # as OpenTelemetry spells it
    url: str
    url_variable: str
    key_variables: tuple[str, ...]


_OPENAI = Provider("openai", "openai", "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",))
# Many servers imitate these APIs, so the server and its key are chosen here. pydantic-ai sets up the others.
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
    if not (api and name):
        raise _bad_spec(spec, "is not of the form PROVIDER:NAME")
    if provider_families() and family(api) not in provider_families():
        raise unknown_provider(api, name)
    return api, name


def unknown_provider(api: str, name: str) -> ValueError:
    guesses = "".join(f" (did you mean {each!r}?)" for each in get_close_matches(api, provider_families(), 1))
    return _bad_spec(f"{api}:{name}", f"names the unknown provider {api!r}{guesses}")


def _bad_spec(spec: str, problem: str) -> ValueError:
    return ValueError(
        f"The model {spec!r} {problem}. Write openai:NAME, anthropic:NAME, google:NAME, "
        "or another of pydantic-ai's prefixes, such as openrouter:NAME. "
        "For a local or other OpenAI-compatible server, write openai-chat:NAME and set OPENAI_BASE_URL."
    )


def origin_of(url: str, setting: str) -> str:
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
        origin = origin_of(url, provider.url_variable if base_url is None else "base_url")
        from_environment = url.rstrip("/") == usual.rstrip("/") or origin == origin_of(provider.url, "")
        provider_key = next(filter(None, map(os.environ.get, provider.key_variables)), "").strip()
        key = (provider_key if from_environment else "") if api_key is None else api_key.strip()
        return cls(provider, url, key, origin, from_environment, bool(key) and key == provider_key)

    @property
    def hosted(self) -> bool:
        return self.origin == origin_of(self.provider.url, "")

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
        check_key_text(self.key, self.key_setting)


@dataclass(frozen=True)
class Server:
    """What an error may say about the server behind a model, and what it must not."""

    origin: str
    key_setting: str
    secrets: tuple[str, ...] = field(repr=False)
    imitation: bool = False
    """Whether it speaks one of the `APIS` without being that provider."""

    @classmethod
    def at(cls, url: str | None, key: str, key_setting: str, imitation: bool = False) -> "Server":
        is_http = url is not None and url.lower().startswith("http")
        origin = origin_of(url or "", "The model's URL") if is_http else "its provider"
        return cls(origin, key_setting, (key, *secrets_in(url or "")), imitation)

    def redact(self, text: str, others: Iterable[str] = ()) -> str:
        """Servers echo credentials in their errors, and HTTP libraries quote URLs."""
        for secret in sorted({*self.secrets, *others}, key=len, reverse=True):
            if len(secret) > 3:  # Anything shorter is a placeholder, and part of ordinary words.
                text = text.replace(secret, "[redacted]")
        return text


def check_key_text(key: str, setting: str) -> None:
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"The key in {setting} has a character that no key has. Copy it again.")
