"""How the files in a MiniAgent's input and results reach its model."""

import logging
import math
from collections.abc import Sequence
from typing import Any, TypeVar

from anyio import to_thread
from msgspec.structs import replace

from actors.agent.prompt import entry, quoted
from actors.calls.result import Halt
from actors.model.documents import PDF, NoText, text_of
from actors.model.file_tokens import pages_of
from actors.model.messages import AssistantMessage, ToolMessage, UserMessage
from actors.model.protocol import Model, ModelError, ModelRequest
from actors.values.blocks import entries
from actors.values.file import File, leaves_of

M = TypeVar("M", bound=UserMessage | ToolMessage)

# Anthropic takes no more pages than this, and puts a usual page at up to this many tokens.
MOST_PAGES, USUAL_PAGE_TOKENS = 100, 3_000


def _with_content(text: str, file: File, content: dict[str, str]) -> str:
    """The content goes where the file stands in the JSON, so that it is under the label of its source."""
    bare, full, found = quoted(file), quoted(file._plain() | content), entries(text)
    for index, each in enumerate(found):
        if "\n" in each or bare not in each:  # a block is someone's text, and holds no file
            continue
        label = each.removesuffix(f": {bare}").removesuffix(f": [{bare}]")
        if label != each and "\n" in content.get("text", ""):
            found[index] = entry(f"{label}, the text of {bare}", content["text"])
        else:
            found[index] = each.replace(bare, full, 1)
        return "\n".join(found)
    return f"{text}\nAttached: {full}"


class Attacher:
    """Fits files to some models. A file stays a file if any of them takes it.

    With `quotes`, the model's quotations are checked against text, so it is given a PDF's text.
    """

    def __init__(self, models: Sequence[Model], quotes: bool = False) -> None:
        self._models, self._quotes = models, quotes

    async def with_files(self, message: M, value: Any, is_recorded: bool) -> M:
        """The message that shows `value`, with each file in that attached, or else given as text.

        A message that `is_recorded` stands, even if it is from the first release and has bytes as base64.
        """
        files: dict[File, None] = {}
        for leaf in leaves_of(value):
            if isinstance(leaf, File):
                files[leaf] = None
            elif not is_recorded:
                where = f"The result of {message.name!r}" if isinstance(message, ToolMessage) else "The input"
                raise Halt(
                    "failed",
                    f"{where} holds bytes, which a model cannot read.\n"
                    "Pass File(data, media_type), such as File(data, 'image/png'), or decode them to text.",
                )
        return await self._readable(replace(message, files=tuple(files))) if files else message

    async def suited(self, request: ModelRequest) -> ModelRequest:
        """The same request, unless a fallback or a `history` brings a file to a model that cannot take it."""
        changed = {
            index: await self._readable(message)
            for index, message in enumerate(request.messages)
            if not isinstance(message, AssistantMessage) and not all(map(self._is_taken, message.files))
        }
        if not changed:
            return request
        return replace(request, messages=tuple(changed.get(i, m) for i, m in enumerate(request.messages)))

    def _is_taken(self, file: File) -> bool:
        return any(model.accepts(file) for model in self._models)

    def _is_better_as_text(self, file: File) -> bool:
        if file.media_type != PDF:
            return False
        window = self._models[0].window or math.inf
        return self._quotes or pages_of(file) > min(MOST_PAGES, window / USUAL_PAGE_TOKENS)

    async def _readable(self, message: M) -> M:
        text, kept = message.text, []
        for file in message.files:
            if (content := await self._in_place_of(file, isinstance(message, UserMessage))) is None:
                kept.append(file)
                continue
            text = _with_content(text, file, content)
        return replace(message, text=text, files=tuple(kept))

    async def _in_place_of(self, file: File, is_input: bool) -> dict[str, str] | None:
        """What the model reads instead of the file, or None if it gets the file."""
        if self._is_taken(file) and not self._is_better_as_text(file):
            return None
        try:
            return {"text": await to_thread.run_sync(text_of, file, abandon_on_cancel=True)}
        except NoText as error:
            if self._is_taken(file):
                return None
            if is_input:
                raise ModelError(f"{self._models[0].name!r} cannot take its input. {error}") from None
            # The call has happened, and its file may be meant for someone else, so the agent goes on.
            logging.getLogger("orchestrator").warning("A file is not shown to the model: %r", str(error))
            return {"error": f"You cannot see this file's content. {error}"}
