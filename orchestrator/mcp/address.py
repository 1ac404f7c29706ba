"""Where a server is, and how to speak of it without giving away its secrets."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from orchestrator.urls import secrets_in

HIDDEN = "***"
# A shorter value, such as "1" or "on", is no secret, and hiding it would garble every message.
SHORTEST_SECRET = 4
# A value with spaces or shell syntax is never hidden: it may be the very command to be judged.
_VALUE = r"[\w+/=.~%-]+"
_SECRET_ARGUMENT = re.compile(
    rf"(?:(?:key|token|secret|password|passwd|pwd|auth|credentials?)[=\0]"
    rf"|(?:authorization|key|token): ?(?:(?:bearer|basic) )?|\bbearer )(?!-)"
    # A value that ends wrongly is passed over, or each "key=" in it would be tried to the same end.
    rf"(?:({_VALUE})(?=[\0&]|;(?! )|$)|{_VALUE}(?==))"
    r"|://([^\s\0/$`;|]+)@",
    re.IGNORECASE,
)


@dataclass(frozen=True, repr=False)
class Address:
    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    """What a `.mcp.json` took from the environment."""

    def check(self) -> None:
        """No message quotes a value, since any of them may be a secret."""
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command to start or a url to connect to")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("args, env and cwd go with a command. For a url, use headers")
        if self.command and self.headers:
            raise ValueError("headers go with a url. For a command, use env")
        texts = [self.command or "", self.url or "", *self.args]
        texts += [*self.env, *self.env.values(), *self.headers, *self.headers.values()]
        if not all(isinstance(text, str) and "\0" not in text for text in texts):
            raise ValueError("command, url, args, env and headers hold only strings, without NUL")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise ValueError("a header's name is not valid. Write each as a name and a value")
            if not re.fullmatch(r"[\t -~]*", value.strip()):
                raise ValueError(f"the header {name!r} holds a line break or a character outside ASCII")
        if self.url and self.origin is None:
            raise ValueError("the url must look like https://HOST/PATH or http://HOST:PORT/PATH")

    @property
    def origin(self) -> str | None:
        """Some services put the key in the path, so that is left out too."""
        try:
            url = urlsplit(self.url or "")
            url.port  # noqa: B018
        except ValueError:
            return None
        usable = url.scheme in ("http", "https") and url.hostname
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if usable else None

    @property
    def summary(self) -> str:
        if self.url:
            line = f"connects to {self.origin}"
            line += f", sending the headers {', '.join(self.headers)}" if self.headers else ""
        else:
            words = _SECRET_ARGUMENT.sub(_masked, self._command_line).split("\0")
            words.append(self.cwd or "")
            for name, value in self.variables.items():
                if len(value) >= SHORTEST_SECRET:
                    words = [word.replace(value, f"${{{name}}}") for word in words]
            line = f"runs {shlex.join(words[:-1])}" + (f" in {shlex.quote(words[-1])}" if self.cwd else "")
            line += f", setting {', '.join(self.env)}" if self.env else ""
        line += f", with your {', '.join(f'${name}' for name in self.variables)}" if self.variables else ""
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)

    def scrubbed(self, text: str) -> str:
        """Servers quote their settings in their complaints."""
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    @property
    def _command_line(self) -> str:
        return "\0".join([self.command or "", *self.args])

    @cached_property
    def _secrets(self) -> list[str]:
        found = {secret.strip() for secret in self._candidates()}
        return sorted((secret for secret in found if len(secret) >= SHORTEST_SECRET), key=len, reverse=True)

    def _candidates(self) -> Iterator[str]:
        for value in (*self.env.values(), *self.variables.values()):
            yield from (value, repr(value)[1:-1], *value.splitlines())
        for value in self.headers.values():
            yield from (value, value.strip().rpartition(" ")[2])
        for match in _SECRET_ARGUMENT.finditer("\0".join([self._command_line, *self.env.values()])):
            yield from (match[1] or match[2] or "", (match[2] or "").partition(":")[2])
        yield from secrets_in(self.url or "")
        yield from (part for part in urlsplit(self.url or "").path.split("/") if len(part) >= 16)


def _masked(match: re.Match[str]) -> str:
    if not match.lastindex:
        return match[0]
    start, end = match.span(1 if match[1] else 2)
    return match.string[match.start() : start] + HIDDEN + match.string[end : match.end()]
