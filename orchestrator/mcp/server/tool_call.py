"""One `tools/call`: find or start its run, ask the user what it waits for, and carry it on.

Up to protocol 2025-11-25 a server sends forms while the call is open. From 2026-07-28 it returns them,
and the client repeats the call with the replies.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import anyio
import msgspec
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError

from actors.calls.result import Err, Pending
from actors.values.masking import masked
from orchestrator.app.resume import CannotResume
from orchestrator.mcp.server import forms, replies
from orchestrator.mcp.server.runs import Outcome, ServedRuns, Waiting
from orchestrator.runs.stored import login_name
from orchestrator.runs.text import one_line, past_tense
from supervisors.events import CallEnded, CallStarted, Event
from supervisors.journal.history import History
from supervisors.store import Decision

# The SDKs' clients raise an error after ten rounds of forms, and their model would not learn the run's id.
MOST_ROUNDS = 10
MOST_FORMS = 20  # in one round


class Operator(NamedTuple):
    """`report` gets what only the operator may see, and `describe` words an item for the client's user."""

    report: Callable[[str], None]
    describe: Callable[[Pending], str]
    allows_approvals: bool


class _Round(msgspec.Struct):
    """The `requestState` that comes back with replies. A client can change it, so it grants nothing."""

    run_id: str
    number: int
    items: list[str]
    notes: list[str] = []


class _Mistake(Exception):
    """The caller's, in words for its model."""


class ToolCall:
    def __init__(
        self,
        request: ServerRequestContext[Any],
        runs: ServedRuns,
        operator: Operator,
        tools: Mapping[str, types.Tool],
        collector: types.Tool,
    ) -> None:
        self._request, self._runs, self._operator = request, runs, operator
        self._tools, self._collector = tools, collector
        self._name = ""  # of the tool that started the run
        self._run_id: str | None = None
        self._shows_forms = forms.shows_forms(request)
        self._round = self._steps = 0
        self._notes: list[str] = []

    async def reply(
        self, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        try:
            return await self._reply(params)
        except _Mistake as mistake:
            return replies.error(str(mistake))
        except Exception as error:  # the SDK might pass its text on
            self._operator.report(masked(f"Failed: {params.name}\n{type(error).__name__}: {error}"))
            if self._run_id is None:
                return replies.failure("failed")
            step = f"The server's operator can see why. Then call {self._collector.name} with that run_id."
            if isinstance(error, CannotResume):
                step = (
                    f"If it has a secret argument, call {self._name} again with the same arguments, which "
                    "carries this run on. Otherwise the server's operator must resume or cancel it."
                )
            return replies.error(f"The run {self._run_id} cannot go on for now. {step}")

    async def _reply(
        self, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        self._name, arguments = params.name, params.arguments or {}
        if params.request_state is not None:
            outcome = await self._take_replies(params.request_state, params.input_responses or {})
        elif params.name == self._collector.name:
            outcome = await self._collect(arguments)
        else:
            outcome = await self._start_or_join(arguments)

        while isinstance(outcome, Waiting) and (items := self._to_ask(outcome)):
            self._run_id = outcome.run_id
            if self._request.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS:
                return self._next_round(outcome.run_id, items[:MOST_FORMS])
            await self._ask(outcome.run_id, items[0])  # its decision may make the others needless
            outcome = await self._carry_on(outcome.run_id)

        tool = self._tools[self._name]
        if isinstance(outcome, Err) and outcome.error.rule == "invalid_arguments" and self._run_id is None:
            flaw = replies.flaw_in(arguments, tool) if outcome.error.path == outcome.path else ""
            return replies.failure(outcome.status, outcome.error.rule, outcome.run_id, flaw)
        result = replies.reply_for(outcome, tool, self._collector.name)
        result.content += [types.TextContent(text=note) for note in self._notes]
        return result

    async def _start_or_join(self, arguments: Mapping[str, Any]) -> Outcome:
        run_id = await self._runs.earlier(self._name, arguments)
        if run_id is None:
            return await self._runs.start(self._name, arguments, self._report_progress, self._shows_forms)
        self._notes.append(f"No new run was started: this is the run {run_id} of an earlier, equal call.")
        return await self._carry_on(run_id)

    async def _collect(self, given: Mapping[str, Any]) -> Outcome:
        arguments = {name: value for name, value in given.items() if value is not None}
        if flaw := replies.flaw_in(arguments, self._collector):
            raise _Mistake(f"The arguments do not fit.{flaw}")
        history = await self._find(run_id := arguments["run_id"])
        if arguments.get("question_id") or arguments.get("answer"):
            await self._pass_on(history, arguments.get("question_id", ""), arguments.get("answer"))
        outcome = await self._carry_on(run_id)
        if isinstance(outcome, Waiting) and arguments.get("wait") and not self._to_ask(outcome):
            with anyio.move_on_after(arguments["wait"]):
                await self._runs.until_decided(run_id, outcome.pending)
            return await self._carry_on(run_id)
        return outcome

    async def _pass_on(self, history: History, item: str, answer: str | None) -> None:
        asked = history.asked.get(item)
        if asked is not None and asked.kind != "question":
            raise _Mistake(f'"{item}" is an approval, which this tool cannot give. Nothing was recorded.')
        if asked is None or answer is None:
            waiting = ", ".join(each.id for each in history.all_waiting() if each.kind == "question")
            raise _Mistake(
                "Pass both answer and the question_id of one of the run's questions. Nothing was recorded. "
                + (f"These wait: {waiting}" if waiting else "No question waits now.")
            )
        await self._decide(history.info.run_id, item, "answer", answer, f"the model of {self._client}")

    async def _find(self, run_id: str) -> History:
        history = await self._runs.find(run_id)
        if history is None or history.info.name not in self._tools:
            raise _Mistake("This server has no run with that id. Use the whole id from the waiting result.")
        self._name, self._run_id = history.info.name, run_id
        return history

    async def _carry_on(self, run_id: str) -> Outcome:
        self._run_id = run_id
        return await self._runs.carry_on(run_id, self._report_progress)

    async def _report_progress(self, event: Event) -> None:
        """Names and statuses only: arguments, results and errors stay here."""
        if isinstance(event, CallStarted | CallEnded):
            self._steps += 1
            status = event.result.status if isinstance(event, CallEnded) else "started"
            message = f"{' > '.join(event.path)}: {status}"
            await self._request.session.report_progress(self._steps, message=message)

    def _user_decides(self, item: Pending) -> bool:
        return item.kind == "question" or self._operator.allows_approvals

    def _to_ask(self, waiting: Waiting) -> list[Pending]:
        if not self._shows_forms or self._runs.stopping or self._round >= MOST_ROUNDS:
            return []
        return list(filter(self._user_decides, waiting.pending))

    async def _ask(self, run_id: str, item: Pending) -> None:
        """The form is withdrawn if the operator decides first."""

        async def withdraw() -> None:
            await self._runs.until_decided(run_id, (item,))
            group.cancel_scope.cancel()

        message, reply, replied = self._operator.describe(item), None, False
        async with anyio.create_task_group() as group:
            group.start_soon(withdraw)
            with suppress(MCPError, ValidationError):
                reply = await self._request.session.elicit_form(
                    message, forms.SCHEMAS[item.kind], self._request.request_id
                )
            replied = True
            group.cancel_scope.cancel()
        if replied:
            await self._take_reply(run_id, item, reply)

    def _next_round(self, run_id: str, items: list[Pending]) -> types.InputRequiredResult:
        requests: types.InputRequests = {
            item.id: types.ElicitRequest(
                params=types.ElicitRequestFormParams(
                    message=self._operator.describe(item), requested_schema=forms.SCHEMAS[item.kind]
                )
            )
            for item in items
        }
        state = msgspec.json.encode(_Round(run_id, self._round + 1, list(requests), self._notes))
        return types.InputRequiredResult(input_requests=requests, request_state=state.decode())

    async def _take_replies(self, state: str, responses: Mapping[str, object]) -> Outcome:
        try:
            last = msgspec.json.decode(state, type=_Round)
        except msgspec.DecodeError:
            raise _Mistake("This server did not send that requestState. Call the tool without it.") from None
        history, self._round, self._notes = await self._find(last.run_id), last.number, last.notes
        for item in [history.item(history.asked[each]) for each in last.items if each in history.asked]:
            if self._user_decides(item):
                await self._take_reply(last.run_id, item, responses.get(item.id))
        return await self._carry_on(last.run_id)

    async def _take_reply(self, run_id: str, item: Pending, reply: object) -> None:
        if decided := forms.decision_in(reply, item.kind):
            await self._decide(run_id, item.id, *decided, f"{login_name()} in {self._client}")
        else:
            self._shows_forms = False  # or one who has dismissed a form would get it again at once
            self._notes.append(
                f'The form for "{item.id}" was dismissed, or its reply did not fit. '
                f"While it waits, {self._collector.name} shows it again."
            )

    async def _decide(self, run_id: str, item: str, action: forms.Action, text: str, by: str) -> None:
        decision = Decision(item, action, text, by, time.time())
        standing = await self._runs.decide(run_id, decision)
        if standing is decision:
            self._operator.report(f"Run {run_id}: {item} was {past_tense(decision)} by {by}.")
        elif standing is None or (standing.action, standing.text) != (action, text):
            why = f"had already been {past_tense(standing)}" if standing else "no longer waits"
            self._notes.append(f'The reply to "{item}" was not used, as it {why}.')

    @property
    def _client(self) -> str:
        hello = self._request.session.client_params
        return f"the MCP client {one_line(hello.client_info.name, 60)!r}" if hello else "an MCP client"
