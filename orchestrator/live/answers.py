"""A chat's turn on a terminal: the tree, and below it the root agent's words as Markdown, as they come."""

from markdown_it import MarkdownIt
from rich.console import Console, Group
from rich.markdown import Markdown
from rich.segment import SegmentLines

from orchestrator.live.render import Wording, draw
from orchestrator.live.views import Screen
from orchestrator.runs.text import inert
from supervisors.events import CallEnded, Event, ModelEnded, ModelStarted, ModelWaiting, TextDelta

# Rich leaves out HTML, unused references and images' addresses, and entities and autolinks can spell
# control characters. Without these rules, all of that shows as it was written.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["strikethrough", "table"])
    .disable(["autolink", "entity", "image", "reference"])
)


def markdown(text: str) -> Markdown:
    """Nothing in it acts on the terminal, and a link's target stands beside its words."""
    shown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    shown.parsed = _PARSER.parse(inert(text))
    return shown


class AnswerScreen(Screen):
    """What the agent says on the way stays above the tree. Its last reply is left to `answer`."""

    def __init__(self, console: Console, wording: Wording) -> None:
        super().__init__(console, wording)
        self._reply = ""

    def notify(self, event: Event) -> None:
        root = self.tree.root
        if root is not None and event.id == root.start.id:
            match event:
                case TextDelta():
                    self._reply += event.text
                    return
                case ModelStarted() | ModelWaiting():
                    self._reply = ""
                case ModelEnded(response=response) if response and response.message.tool_calls:
                    self._keep_reply()
                case CallEnded() if event.result.status in ("cancelled", "interrupted", "failed"):
                    self._keep_reply()
        super().notify(event)

    def answer(self, text: str) -> None:
        self.console.print("", markdown(text))

    def _keep_reply(self) -> None:
        reply, self._reply = self._reply, ""
        if reply.strip():
            self.answer(reply)

    def _frame(self, rows: int) -> Group:
        tree_rows = max(rows // 3 if self._reply else rows - 1, 2)
        tree = draw(
            self.tree, self.console.width, tree_rows, self.cancelling, with_answer=False, wording=self.wording
        )
        if not self._reply.strip():
            return Group("", *tree)
        # A terminal cannot redraw what has scrolled away, so only the end shows until the reply is whole.
        lines = self.console.render_lines(markdown(self._reply), pad=False)
        return Group("", *tree, "", SegmentLines(lines[-max(rows - len(tree) - 3, 1) :], new_lines=True))

    def _last_frame(self, rows: int) -> Group:
        self._reply, root = "", self.tree.root
        return self._frame(rows) if root and root.children else Group()
