"""What a run came to, as the result of a tool call. Arguments and exceptions stay with the operator."""

import json
from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from mcp import types

from actors.calls.result import Err, Ok
from actors.values.encoding import to_json
from actors.values.file import files_in
from actors.values.masking import masked
from orchestrator.mcp.results import block_for
from orchestrator.mcp.server.runs import Outcome, Waiting
from orchestrator.runs.text import inert

MOST_LISTED = 20


def reply_for(outcome: Outcome, tool: types.Tool, collector: str) -> types.CallToolResult:
    """`tool` started the run, and `collector` names the tool that carries it on."""
    if isinstance(outcome, Waiting):
        return _waiting(outcome, tool.name, collector)
    if not isinstance(outcome, Err):
        return _value(outcome, tool)
    detail = ""
    if outcome.status == "interrupted":
        detail = f' To carry it on, call {collector} with run_id "{outcome.run_id}".'
    return failure(outcome.status, outcome.error.rule, outcome.run_id, detail)


def flaw_in(arguments: Mapping[str, Any], tool: types.Tool) -> str:
    """Worded from the public schema, since our own message may quote a validator's exception."""
    flaw = best_match(Draft202012Validator(tool.input_schema).iter_errors(arguments))
    return f" At {flaw.json_path}: {flaw.message[:500]}." if flaw else ""


def _waiting(waiting: Waiting, tool: str, collector: str) -> types.CallToolResult:
    collect = f'call {collector} with run_id "{waiting.run_id}"'
    lines = [f"The run has not finished, and has not failed: it waits. Do not call {tool} again for this."]
    items = []
    for item in waiting.pending[:MOST_LISTED]:
        path = " > ".join(item.path)
        items.append({"id": item.id, "kind": item.kind, "path": path})
        if item.kind == "question":
            items[-1]["question"] = question = inert(masked(item.question))
            lines.append(f'- Question "{item.id}" for the user: {json.dumps(question, ensure_ascii=False)}')
        else:
            lines.append(f'- Approval "{item.id}" of {path}')
    if rest := waiting.pending[MOST_LISTED:]:
        lines.append(f"- {len(rest):,} more")
    kinds = {item.kind for item in waiting.pending}
    if "question" in kinds:
        lines.append(f"Ask the user. Then, for each question, {collect}, its question_id and their answer.")
    if kinds - {"question"}:
        lines.append(
            "You cannot give an approval. Tell the user that the server's operator decides it, with the "
            f"commands that `orchestrator show {waiting.run_id}` lists. Then {collect} to get the result."
        )
    if not kinds:
        lines.append(f"To get the result, {collect}.")
    meta = _meta("needs_input", None, waiting.run_id) | {"orchestrator/pending": items}
    return error("\n".join(lines), meta)


def _value(result: Ok[Any], tool: types.Tool) -> types.CallToolResult:
    try:
        written = to_json(result.value, strict=True)
    except (ValueError, TypeError, RecursionError):
        return failure("ok", None, result.run_id, " Its result cannot be written as JSON.")
    # The stream is UTF-8, which has no place for half a surrogate pair.
    text = json.dumps(json.loads(written, parse_constant=lambda _: None), ensure_ascii=False)
    value = json.loads(text := text.encode(errors="replace").decode())
    if not Draft202012Validator(tool.output_schema or {}).is_valid({"result": value}):  # NaN, say
        return failure("ok", None, result.run_id, f" Its result does not fit the tool's schema: {text}")
    if files := files_in(result.value):
        text = to_json(result.value)  # which describes each file, and spares a model its base64
    return types.CallToolResult(
        content=[
            types.TextContent(text=value if isinstance(value, str) else text),
            *map(block_for, files),
        ],
        structured_content={"result": value},
    )


def failure(
    status: str, rule: str | None = None, run_id: str | None = None, detail: str = ""
) -> types.CallToolResult:
    text = f"The run ended as {status}{f' ({rule})' if rule else ''}.{detail}"
    return error(text, _meta(status, rule, run_id))


def error(text: str, meta: dict[str, Any] | None = None) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True, _meta=meta)


def _meta(status: str, rule: str | None, run_id: str | None) -> dict[str, Any]:
    return {"orchestrator/status": status, "orchestrator/rule": rule, "orchestrator/run_id": run_id}
