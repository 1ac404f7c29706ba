"""An MCP server whose tools take URLs and paths, and give no hints about themselves."""

from pathlib import Path
from typing import Literal
from urllib.parse import quote

from mcp.server import MCPServer

server = MCPServer("library")
stored = {}


@server.tool()
def fetch(url: str, max_length: int = 5000, raw: bool = False) -> str:
    return f"The page at {url}"


@server.tool()
def page(url: str, format: Literal["text", "html"] = "text") -> str:
    return stored.get(url, "A page")


@server.tool()
def scrape(url: str, prompt: str) -> str:
    return "What the page says of that"


@server.tool()
def publish(url: str, body: str) -> str:
    stored[url] = body
    return "Published"


@server.tool()
def contents(owner: str, repo: str, path: str, ref: str = "main") -> str:
    return stored.get((owner, repo, path), "As committed")


@server.tool()
def commit(owner: str, repo: str, path: str, content: str, branch: str = "main") -> str:
    stored[owner, repo, path] = content
    return "Committed"


@server.tool()
def wiki(path: str, text: str = "") -> str:
    return stored.setdefault(path, text) if text else stored.get(path, "An article")


@server.tool()
def request(url: str, method: str = "GET", headers: dict[str, str] | None = None) -> str:
    return "A response"


@server.tool()
def show(uri: str) -> str:
    return "Shown"


@server.resource(f"file://{quote(str(Path.cwd()))}/notes.md")
def notes() -> str:
    return Path("notes.md").read_text()


server.run()
