"""The `RemoteAgent` that users hold: another A2A agent as a tool. It loads an HTTP client on first use."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from anyio import to_thread

from actors.calls.result import Halt, OutcomeUnknown
from actors.values.extras import missing_extra
from actors.values.file import File
from actors.values.keywords import checks_keywords
from actors.values.options import require_type
from actors.values.schema import object_schema
from actors.values.signature import Deps
from orchestrator.a2a import wire
from orchestrator.a2a.parts import UNWRITABLE, Json, part_for, parts_for
from orchestrator.urls import is_loopback
from supervisors.execution.remote_call import Delegate, Delegation

if TYPE_CHECKING:
    from orchestrator.a2a.client.remote_task import TaskFollower


@checks_keywords("agent")
class RemoteAgent(Delegate):
    """An A2A 1.0 agent at `url`, under which its card is found. Call it with a `message`.

    That is plain text, or a list of texts and `File`s. A model can send only text. Files in the answer come
    as `File`s. The card must offer JSON-RPC or HTTP+JSON on the same host and port, and no redirect is
    followed. A call counts as an effect unless the agent is `read_only`.

    With `skill` it takes that skill's arguments by name, which `parameters` (names to types) can spell out
    for a model. The bearer token is `token`, or the environment variable named by `token_env`. Only a
    `trusted` agent is told the goals above the call.

    Its answers are `untrusted`, even if it is `trusted`. That and `targets` are as for `@tool`.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        skill: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        description: str = "",
        token: str | None = None,
        token_env: str | None = None,
        trusted: bool = False,
        read_only: bool = False,
        idempotent: bool = False,
        untrusted: bool | Sequence[str] = True,
        targets: Sequence[str] | None = None,
    ) -> None:
        for label, text in {"url": url, "skill": skill, "token": token, "token_env": token_env}.items():
            require_type(f"RemoteAgent({label}=)", text, str)
        require_type("RemoteAgent(trusted=)", trusted, bool)
        require_type("RemoteAgent(parameters=)", parameters, Mapping)
        if token is not None and token_env is not None:
            raise ValueError(f"RemoteAgent {name!r}: give token= or token_env=, not both.")
        if token_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", token_env):
            raise ValueError(
                f"RemoteAgent {name!r}: token_env= is a variable's name. A token goes in token=."
            )
        if parameters is not None and skill is None:
            raise ValueError(f"RemoteAgent {name!r}: parameters= describes a skill, so name it with skill=.")
        if targets and skill is not None and parameters is None:
            raise ValueError(f"RemoteAgent {name!r}: targets= names arguments, so list them in parameters=.")
        self.url = _checked(name, url, has_token=token is not None or token_env is not None)
        self.skill, self.trusted = skill, trusted
        self._token, self._token_env = token, token_env
        self._task: type[TaskFollower] | None = None

        async def by_text(_delegation: Deps[Delegation], message: str | File | list[str | File]) -> Any:
            pieces = message if isinstance(message, list) else [message]
            return await self._delegate(_delegation, [part_for(piece) for piece in pieces])

        async def by_skill(_delegation: Deps[Delegation], **arguments: Any) -> Any:
            parts: list[Json] = [{}]
            with suppress(*UNWRITABLE):
                parts = parts_for({"skill": skill, "input": arguments})
            if "data" not in parts[0]:
                why = "A2A cannot carry integers past 2**53 or very deep nesting. Send them as strings."
                raise Halt("refused", why, "invalid_arguments")
            return await self._delegate(_delegation, parts)

        if parameters is not None:
            first = inspect.signature(by_skill).parameters["_delegation"]
            named = (inspect.Parameter(key, first.kind, annotation=hint) for key, hint in parameters.items())
            by_skill.__signature__ = inspect.Signature([first, *named])  # type: ignore[attr-defined]
        fn = by_text if skill is None else by_skill
        super().__init__(
            fn, name=name, read_only=read_only, idempotent=idempotent, untrusted=untrusted, targets=targets
        )
        if skill is None:  # a model has no files of its own to send
            self.signature.schema = object_schema({"message": str}, ["message"]) | {
                "additionalProperties": False
            }
        self.description = description or f"Delegate to the remote agent {name!r}."

    def source_of(self, arguments: Mapping[str, Any]) -> str:
        """One agent is one source, under whatever names and skills it is called."""
        return f"a2a:{self.url}"

    def how_to_declare(self, targets: Sequence[str]) -> str:
        """The line that says which of its arguments are `targets`."""
        return f"RemoteAgent({self.name!r}, ..., targets={list(targets)!r})"

    def _bearer(self) -> str | None:
        token = os.environ.get(self._token_env, "") if self._token_env else self._token
        if token is not None and not re.fullmatch(r"[!-~]+", token := token.strip()):
            where = f"The environment variable {self._token_env}" if self._token_env else "token="
            raise Halt("failed", f"{where} must hold the token for {self.name!r}, in ASCII with no spaces.")
        return token

    async def _delegate(self, delegation: Delegation, parts: list[Json]) -> Any:
        with delegation.budgeted():
            if self._task is None:
                self._task = await to_thread.run_sync(_load)  # the import is long enough to stall other runs
            begun = delegation.task
            try:
                return await self._task(
                    self.url, self._bearer(), delegation, self.trusted, self.skill is None
                ).run(parts)
            except Halt as error:
                if begun is not None and delegation.task == begun:
                    raise OutcomeUnknown(f"{error}\nIts task {begun[:200]!r} may still be running.") from None
                raise


def _load() -> type[TaskFollower]:
    try:
        from orchestrator.a2a.client.remote_task import TaskFollower
    except ImportError as error:
        raise Halt("failed", f"{missing_extra('A RemoteAgent', 'a2a')}\n({error})") from None
    return TaskFollower


def _checked(name: str, url: str, has_token: bool) -> str:
    """The URL is not quoted, since a wrong one may hold a secret."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        plain = not (parts.query or parts.fragment or "@" in parts.netloc) and parts.port != 0
        schemes = ("https",) if has_token and not is_loopback(parts.hostname) else ("http", "https")
        if parts.scheme in schemes and parts.hostname and plain:
            return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.removesuffix(wire.CARD).rstrip('/')}"
    raise ValueError(
        f"RemoteAgent {name!r}: url is http(s)://HOST/PATH, with no user, password or query. "
        "With a token it must be https, unless the agent is on this machine."
    )
