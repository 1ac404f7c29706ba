"""An MCP server for tests. It notes what reaches it in the file that $LOG names.

With a port as its argument it speaks HTTP. With $LEGACY set it knows only the handshake protocols.
"""

# ruff: noqa: E402
import gc

gc.disable()  # This starts dozens of times, and collecting during the SDK's import takes a third of that.

import json
import os
import sys
import time

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from starlette.responses import Response

NUMBERS = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {}}, "required": ["a"]}
WRAPPED = {"type": "object", "properties": {"result": {"type": "integer"}}}
NAMES = ["pid", "echo", "sleep", "die", "fail", "crash", "picture", "record", "grow", "environment", "hang"]
NAMES += ["a b", "a?b", "a_b", "two words", "x" * 200]
TOOLS = [types.Tool(name=name, input_schema={"type": "object"}) for name in NAMES]
TOOLS += [
    types.Tool(name="add", description="Add up.", input_schema=NUMBERS, output_schema=WRAPPED),
    types.Tool(name="peek", input_schema={"type": "object"}, annotations={"readOnlyHint": True}),
]
LEGACY = "LEGACY" in os.environ
bus = InMemorySubscriptionBus()


def note(event, **details):
    with open(os.environ["LOG"], "a") as log:
        print(json.dumps({"event": event, "pid": os.getpid(), **details}), file=log)


def text(words, **fields):
    return types.CallToolResult(content=[types.TextContent(text=words)], **fields)


async def list_tools(ctx, params):
    if "ENDLESS" in os.environ:
        return types.ListToolsResult(tools=TOOLS, next_cursor="again")
    at = int(params.cursor) if params and params.cursor else 0
    return types.ListToolsResult(
        tools=TOOLS[at : at + 5], next_cursor=str(at + 5) if at + 5 < len(TOOLS) else None
    )


async def call_tool(ctx, params):
    name, arguments = params.name, params.arguments or {}
    note(name, meta=dict(ctx.meta or {}), protocol=ctx.protocol_version)
    match name:
        case "pid":
            return text(str(os.getpid()))
        case "add":
            return text("the sum", structured_content={"result": arguments["a"] + arguments["b"]})
        case "echo":
            return text(arguments["text"])
        case "record":
            return text("a record", structured_content={"price": 3})
        case "environment":
            return text("", structured_content=dict(os.environ))
        case "sleep":
            try:
                await anyio.sleep(arguments["seconds"])
            except anyio.get_cancelled_exc_class():
                note("cancelled")
                raise
        case "hang":
            time.sleep(600)
        case "die" | "peek":
            print("out of memory with", os.environ.get("TOKEN"), file=sys.stderr, flush=True)
            os._exit(1)
        case "fail":
            sent = ctx.request and (ctx.request.headers["x-key"], str(ctx.request.url))
            return text(f"No stock for {sent or os.environ.get('TOKEN')}", is_error=True)
        case "crash":
            raise MCPError(arguments["code"], "It broke")
        case "picture":
            notes = types.TextResourceContents(uri="file:///notes", text="Notes")
            return types.CallToolResult(
                content=[
                    types.ImageContent(data="AAAAAA==", mime_type="image/png"),
                    types.EmbeddedResource(resource=notes),
                    types.ResourceLink(name="more", uri="file:///more"),
                ]
            )
        case "grow":
            TOOLS.append(types.Tool(name="new", input_schema={"type": "object"}))
            await (ctx.session.send_tool_list_changed() if LEGACY else bus.publish(ToolsListChanged()))
    return text(name)


server = Server(
    "shop", on_list_tools=list_tools, on_call_tool=call_tool, on_subscriptions_listen=ListenHandler(bus)
)


async def over_stdio(server):
    from mcp.server.runner import serve_loop

    async with stdio_server() as streams:
        if LEGACY:
            await serve_loop(server, *streams, lifespan_state={})
        else:
            await server.run(*streams, server.create_initialization_options())


def over_http(server, port):
    app = server.streamable_http_app()

    async def gateway(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), app
        if headers.get(b"x-key") == b"wrong-key":
            answer = Response(status_code=401)
        elif LEGACY and headers.get(b"mcp-method") == b"server/discover":
            answer = Response(status_code=400)
        elif headers.get(b"mcp-name") == b"a_b":
            answer = Response(status_code=504)
        await answer(scope, receive, send)

    uvicorn.run(gateway, host="127.0.0.1", port=port, timeout_graceful_shutdown=0.1)


def main(server):
    gc.freeze()
    gc.enable()
    note("started")
    over_http(server, int(sys.argv[1])) if sys.argv[1:] else anyio.run(over_stdio, server)


if __name__ == "__main__":
    main(server)
