"""How one request's tools and typed answer are put to a server, and how to ask for less if it refuses."""

import json
import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import msgspec
from pydantic_ai import messages as sdk
from pydantic_ai.exceptions import ModelHTTPError, UserError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles import JsonSchemaTransformer, ModelProfile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from actors.model.messages import AssistantMessage
from actors.model.protocol import ModelError, ModelRequest, ToolSpec
from orchestrator.models import translation
from orchestrator.models.faults import is_refused_before_sending
from orchestrator.models.schemas import PortableSchema, portable

# What a server's refusal says when it is about one of these features.
_FEATURES = {
    "cache": re.compile(r"cache_control|prompt_cache", re.IGNORECASE),
    "json_mode": re.compile(
        r"schema|response_?format|output_(config|format)|text\.format|grammar", re.IGNORECASE
    ),
    "forced_tool": re.compile(r"tool.?choice|forced (tool|function)", re.IGNORECASE),
}
_REFUSED_TOOL = re.compile(
    r"schema for function \W+(?P<name>[\w.-]+)"  # OpenAI
    r"|tools\.(?P<anthropic>\d+)\.(custom\.)?input_schema"
    r"|function_declarations\[(?P<gemini>\d+)\]\.parameters"
)


@dataclass
class Refusals:
    """What one server has turned down, so that later requests do not ask for it again."""

    model: str
    features: set[str] = field(default_factory=set)
    schemas: set[tuple[str, bytes]] = field(default_factory=set)

    def leave_out(self, tool: ToolSpec, reason: str) -> None:
        self.schemas.add((tool.name, _encoded(tool)))
        logging.getLogger("orchestrator").warning(
            "The tool %r is not offered to %s, as its schema cannot be sent: %s. "
            "Correct the schema, or take the tool out of `uses`.",
            *(tool.name, self.model, reason),
        )


class Offer:
    def __init__(
        self, request: ModelRequest, settings: ModelSettings, profile: ModelProfile, refusals: Refusals
    ) -> None:
        self._request = request
        self._refusals = refusals
        self._transformer = profile.get("json_schema_transformer")
        self._renamed: dict[str, dict[str, str]] = {}
        self._tools: list[ToolSpec] = []
        self._features: set[str] = set()
        self.settings = settings
        if "cache" in refusals.features:
            self.settings = settings | {"cache": False}
        elif settings.get("cache"):
            self._features.add("cache")
        instructions = translation.utf8(request.instructions)
        self.parameters = ModelRequestParameters(
            instruction_parts=[sdk.InstructionPart(instructions)] if instructions.strip() else None,
            function_tools=[tool for spec in request.tools if (tool := self._offer_tool(spec))],
        )
        if request.output:
            self._offer_answer(request.output, profile.get("supports_json_schema_output", False))

    @property
    def is_json_mode(self) -> bool:
        """Whether the reply's text is the typed answer, held to its schema by the server."""
        return "json_mode" in self._features

    def _offer_tool(self, spec: ToolSpec) -> ToolDefinition | None:
        encoded = _encoded(spec)
        if (spec.name, encoded) in self._refusals.schemas:
            return None
        try:
            schema = _portable(encoded, self._transformer)
        except ValueError as error:
            self._refusals.leave_out(spec, str(error))
            return None
        self._tools.append(spec)
        return self._definition(spec, schema, "function")

    def _offer_answer(self, spec: ToolSpec, has_json_mode: bool) -> None:
        try:
            schema = _portable(_encoded(spec), self._transformer)
        except ValueError as error:
            raise ModelError(f"The output type cannot be sent to a model: {error}. Simplify it.") from None
        request, refused = self._request, self._refusals.features
        # A correction tells the model to call the answer's tool, so from then on it must have that tool.
        has_answered = any(
            call.name == spec.name
            for message in request.messages
            if isinstance(message, AssistantMessage)
            for call in message.tool_calls
        )
        tool = self._definition(spec, schema, "output")
        if (
            has_json_mode
            and schema.is_typed
            and not (request.tools or has_answered or "json_mode" in refused)
        ):
            self._features.add("json_mode")
            answer = OutputObjectDefinition(schema.schema, spec.name)
            self.parameters = replace(self.parameters, output_mode="native", output_object=answer)
            return
        is_forced = "forced_tool" not in refused and self.settings.get("tool_choice") != "auto"
        if is_forced:
            self._features.add("forced_tool")
        self.parameters = replace(
            self.parameters, output_mode="tool", output_tools=[tool], allow_text_output=not is_forced
        )

    def _definition(
        self, spec: ToolSpec, schema: PortableSchema, kind: Literal["function", "output"]
    ) -> ToolDefinition:
        if schema.renamed:
            self._renamed[spec.name] = schema.renamed
        return ToolDefinition(
            name=spec.name,
            description=spec.description,
            parameters_json_schema=schema.schema,
            kind=kind,
            # Left to choose, pydantic-ai closes every object so that it can use OpenAI's strict mode.
            strict=None if schema.is_closed else False,
        )

    def messages(self, spec: str) -> list[sdk.ModelMessage]:
        return [
            _with_names(message, self._renamed) if isinstance(message, sdk.ModelResponse) else message
            for message in translation.messages(self._request, spec)
        ]

    def read(self, reply: sdk.ModelResponse) -> sdk.ModelResponse:
        """The reply as the runtime asked for it: a typed answer is a call, with each argument's own name."""
        if self.is_json_mode and self._request.output and not reply.tool_calls:
            text = "".join(part.content for part in reply.parts if isinstance(part, sdk.TextPart))
            if _json_object(text) is not None:
                rest = [part for part in reply.parts if not isinstance(part, sdk.TextPart)]
                reply = replace(reply, parts=[*rest, sdk.ToolCallPart(self._request.output.name, text)])
            elif reply.finish_reason == "stop":  # this server ignores the schema
                self._refusals.features.add("json_mode")
        own = {tool: {new: old for old, new in names.items()} for tool, names in self._renamed.items()}
        return _with_names(reply, own)

    def learn_from(self, error: Exception) -> bool:
        """Note what the error refuses. True if the request can be made again without it."""
        is_rejection = isinstance(error, ModelHTTPError) and error.status_code in (400, 404, 422)
        if not (is_refused_before_sending(error) or is_rejection) or getattr(error, "in_stream", False):
            return False
        if found := _REFUSED_TOOL.search(str(error)):
            for index, tool in enumerate(self._tools):
                if found["name"] == tool.name or str(index) in (found["anthropic"], found["gemini"]):
                    self._refusals.leave_out(tool, "the server rejected it")
                    return True
        refused = {name for name in self._features if _FEATURES[name].search(str(error))}
        self._refusals.features |= refused
        return bool(refused)


def _encoded(spec: ToolSpec) -> bytes:
    return msgspec.json.encode(spec.parameters, enc_hook=dict)


@lru_cache(maxsize=1024)
def _portable(encoded: bytes, transformer: type[JsonSchemaTransformer] | None) -> PortableSchema:
    adapted = portable(json.loads(encoded))
    if transformer:
        try:
            transformer(adapted.schema, strict=False).walk()
        except UserError as error:
            raise ValueError(str(error)) from None
    return adapted


def _json_object(text: str) -> dict[str, object] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


def _with_names(reply: sdk.ModelResponse, names: dict[str, dict[str, str]]) -> sdk.ModelResponse:
    """The reply with its calls' arguments renamed, by tool."""

    def renamed(part: sdk.ModelResponsePart) -> sdk.ModelResponsePart:
        if not (isinstance(part, sdk.ToolCallPart) and part.tool_name in names):
            return part
        arguments = _json_object(part.args) if isinstance(part.args, str) else part.args
        if arguments is None:
            return part
        arguments = {names[part.tool_name].get(key, key): value for key, value in arguments.items()}
        return replace(part, args=json.dumps(arguments, ensure_ascii=False))

    return replace(reply, parts=[renamed(part) for part in reply.parts]) if names else reply
