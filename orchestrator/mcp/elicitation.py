"""A server's questions, put to our person.

The stateless protocol ends a request with the questions, and takes the answers in a new one. The handshake
protocols send a question as a request of the server's own, while ours stays open.

So an older stdio server that asks while it has several calls gets an error, as nothing tells whose question
it is. A call that still wants input after 10 requests fails with `OutcomeUnknown`.
"""

import asyncio
import contextvars
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
import msgspec
from mcp import ClientSession, types

from actors.agent.prompt import quoted
from actors.calls.result import Halt, OutcomeUnknown
from actors.evidence.exposure import digest
from orchestrator.mcp.errors import MCPError
from orchestrator.mcp.schemas import Schema
from supervisors.execution.remote_call import Delegation

MAX_ROUNDS, MAX_QUESTION = 10, 4_000
POLL_SECONDS = 0.25
_YES_OR_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}

Request = Callable[[ClientSession], Awaitable[Any]]
Send = Callable[[Request, "Questions"], Awaitable[Any]]


class Questions:
    """Those of one call."""

    def __init__(self, server_name: str, call: Delegation) -> None:
        self._title, self._call = f"The MCP server {server_name!r}", call
        self._context = contextvars.copy_context()
        self._asked = 0
        self._turn = asyncio.Lock()
        self._open: set[asyncio.Task[types.ElicitResult | types.ErrorData]] = set()
        self._failure: Halt | None = None
        self.deadline = anyio.CancelScope()
        """That of the request which is open. It stands still while a person is asked."""

    async def exchange(self, send: Send, method: Callable[..., Awaitable[Any]], **params: Any) -> Any:
        """Call a method of `ClientSession`, and again with the answers until it gives its result."""
        for turn in range(MAX_ROUNDS):
            await self._call.take_back()
            async with self._interruptible():
                result = await send(partial(method, allow_input_required=True, **params), self)
            if not isinstance(result, types.InputRequiredResult):
                return result
            if turn == 0 and result.input_requests:
                # A client may drop a request that ended in a question, so a resume can begin anew.
                await self._call.record_task("asked")
            answers = {}
            for key, request in (result.input_requests or {}).items():
                if not isinstance(request.params, types.ElicitRequestFormParams):
                    raise MCPError(f"{self._title} asks for {request.method}, in a way that is not offered.")
                answers[key] = await self._form(request.params)
            if not answers:
                await anyio.sleep(POLL_SECONDS)
            params |= {"input_responses": answers or None, "request_state": result.request_state}
        raise OutcomeUnknown(f"{self._title} still wanted more input after {MAX_ROUNDS} requests.")

    @asynccontextmanager
    async def _interruptible(self) -> AsyncIterator[None]:
        """No question outlives its request, and one that could not be put is why the request failed."""
        try:
            yield
        except (MCPError, OutcomeUnknown) as error:
            if self._failure is None:
                raise
            if isinstance(error, OutcomeUnknown):
                raise OutcomeUnknown(f"{self._failure}\n{error}") from None
            raise self._failure from None
        finally:
            for task in self._open:
                task.cancel()
            if self._open:
                await asyncio.wait(self._open)

    async def interrupt(self, form: types.ElicitRequestFormParams) -> types.ElicitResult | types.ErrorData:
        """Answer a question that came while the request is open."""
        self._open.add(task := asyncio.create_task(self._off_the_clock(form), context=self._context.copy()))
        task.add_done_callback(self._open.discard)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()  # the server may have withdrawn it
        return refusal("The call has ended.") if task.cancelled() else task.result()

    async def _off_the_clock(
        self, form: types.ElicitRequestFormParams
    ) -> types.ElicitResult | types.ErrorData:
        async with self._turn:
            scope = self.deadline
            left, scope.deadline = scope.deadline - anyio.current_time(), math.inf
            try:
                return await self._form(form)
            except Halt as error:
                self._failure = error
                return refusal("There is no person to ask.")
            finally:
                scope.deadline = anyio.current_time() + left

    async def _form(self, form: types.ElicitRequestFormParams) -> types.ElicitResult:
        fields, problem = _fields_of(form), ""
        question = f"{self._title} asks: {quoted(form.message[:MAX_QUESTION])} {_how_to_answer(fields)}"
        while True:
            self._asked += 1
            # Named after its words, so that after a resume no answer goes to another question.
            name = digest(f"{self._asked} {question}").hex()[:8]
            try:
                text = await self._call.ask(question + problem, name)
            except Halt as error:
                if error.rule != "denied":
                    raise
                return types.ElicitResult(action="decline")
            try:
                return _filled_in(form, text)
            except ValueError as error:
                problem = f" The last answer did not fit: {quoted(str(error))}."


def refusal(why: str) -> types.ErrorData:
    return types.ErrorData(code=types.INVALID_REQUEST, message=why)


def _fields_of(form: types.ElicitRequestFormParams) -> dict[str, Any]:
    fields = form.requested_schema.get("properties")
    return fields if isinstance(fields, dict) else {}


def _how_to_answer(fields: dict[str, Any]) -> str:
    if not fields:
        return "Answer yes or no."
    what = "the value of this field" if len(fields) == 1 else "a JSON object of these fields"
    return f"Answer with {what}: {quoted(fields)[:MAX_QUESTION]}"


def _filled_in(form: types.ElicitRequestFormParams, text: str) -> types.ElicitResult:
    """Raises ValueError."""
    fields, word = _fields_of(form), _YES_OR_NO.get(text.strip().lower())
    if not fields:
        if word is None:
            raise ValueError("it is neither yes nor no")
        return (
            types.ElicitResult(action="accept", content={}) if word else types.ElicitResult(action="decline")
        )
    readings: list[Any] = [text, *([] if word is None else [word])]
    with suppress(ValueError, RecursionError):
        readings.append(msgspec.json.decode(text))
    whole = readings[-1]
    if isinstance(whole, dict) and whole.keys() <= fields.keys():
        contents = [whole]
    elif len(fields) == 1:
        contents = [dict.fromkeys(fields, reading) for reading in readings]
    else:
        raise ValueError("it is not a JSON object of those fields")
    schema = Schema(form.requested_schema)
    for content in contents:
        if (flaw := schema.flaw_in(content)) is None:
            return types.ElicitResult(action="accept", content=content)
    raise ValueError(flaw)
