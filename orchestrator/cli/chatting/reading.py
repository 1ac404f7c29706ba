"""Where a chat's messages come from: a line editor on a terminal, or else the lines of standard input."""

import asyncio
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output

from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import note
from orchestrator.cli.piping import MAX_BYTES
from orchestrator.storage.sqlite.database import make_private_file


class Editor:
    """`commands` has the description of each name that may follow a slash."""

    def __init__(self, commands: Mapping[str, str], history: Path | None) -> None:
        keys = KeyBindings()

        @keys.add("escape", "enter")
        @keys.add("c-j")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        self._session = PromptSession[str](
            [("bold ansicyan", "> ")],
            prompt_continuation="  ",
            history=_history(history),
            completer=_Commands(commands),
            reserve_space_for_menu=4,
            key_bindings=keys,
            output=create_output(sys.stderr),
            interrupt_exception=_Discarded,
        )

    async def read(self) -> str | None:
        """The next message, or None at Ctrl-D. Ctrl-C gives an empty one."""
        try:
            return await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)
        except _Discarded:
            return ""
        except EOFError:
            return None


class _Discarded(Exception):
    """In place of KeyboardInterrupt, which would end the event loop."""


class _Commands(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for name, description in self._commands.items() if typed.startswith("/") else ():
            if name.startswith(typed[1:]):
                yield Completion(f"/{name}", -len(typed), display_meta=description)


def _history(path: Path | None) -> History:
    if path is not None:
        try:
            make_private_file(path)
            path.open("ab").close()
            return FileHistory(path)
        except OSError as error:
            note(f"What you type is not kept for later chats, as {path} cannot be written: {error.strerror}.")
    return InMemoryHistory()


class Piped:
    async def read(self) -> str | None:
        """The next line, or None at the end."""
        line: Future[bytes] = Future()
        line.set_running_or_notify_cancel()

        def read() -> None:
            try:
                with open(0, "rb", buffering=0, closefd=False) as stream:
                    line.set_result(stream.readline(MAX_BYTES + 1))
            except OSError as error:
                line.set_exception(WrongUsage(f"Standard input cannot be read: {error.strerror}."))

        # Not the loop's own threads: Python would wait for this one at exit, while the pipe stays open.
        threading.Thread(target=read, daemon=True).start()
        data = await asyncio.wrap_future(line)
        if len(data) > MAX_BYTES:
            raise WrongUsage(f"A line of standard input is over {MAX_BYTES:,} bytes. Pass it with --attach.")
        try:
            return data.decode("utf-8-sig").rstrip("\r\n") if data else None
        except UnicodeDecodeError:
            raise WrongUsage("Standard input is not UTF-8 text. Convert it first, as with iconv.") from None
