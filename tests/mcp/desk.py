"""An MCP server with instructions, resources, files and questions. It is started as shop.py is."""

import base64
import json
import os

import anyio
import shop
from mcp import MCPError, types
from mcp.server import Server

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
PICTURE = types.ImageContent(data=PNG, mime_type="image/png")
NAMES = ["forecast", "twice", "media", "thumbnail", "garbled", "book", "nag", "echo"]


async def list_tools(ctx, params):
    return types.ListToolsResult(tools=[types.Tool(name=n, input_schema={"type": "object"}) for n in NAMES])


async def book(ctx, params):
    shop.note("begun")
    arguments = params.arguments
    form = {"message": arguments["question"], "requested_schema": {"type": "object", **arguments["form"]}}
    while len(noted("begun")) < arguments.get("together", 1):
        await anyio.sleep(0.02)
    if shop.LEGACY:
        answer = await ctx.session.elicit_form(**form, related_request_id=ctx.request_id)
    elif params.request_state != "kept" or params.name == "nag":
        question = types.ElicitRequest(params=types.ElicitRequestFormParams(**form))
        return types.InputRequiredResult(input_requests={"it": question}, request_state="kept")
    else:
        answer = params.input_responses["it"]
    shop.note("answered")
    await anyio.sleep(arguments.get("seconds", 0))
    return shop.text("", structured_content={"action": answer.action, "content": answer.content})


def noted(event):
    with open(os.environ["LOG"]) as log:
        return [line for line in log if f'"{event}"' in line]


async def call_tool(ctx, params):
    match params.name:
        case "forecast":
            return shop.text("The sensor is three days stale.", structured_content={"celsius": 3})
        case "twice":
            return shop.text(json.dumps({"celsius": 3}, indent=2), structured_content={"celsius": 3})
        case "media":
            report = types.BlobResourceContents(uri="file:///q1/sales%20report.pdf", blob="JVBERg==")
            sound = types.AudioContent(data="UklGRg==", mime_type="audio/wav")
            return types.CallToolResult(
                content=[PICTURE, PICTURE, sound, types.EmbeddedResource(resource=report)]
            )
        case "thumbnail":
            return types.CallToolResult(content=[PICTURE], structured_content={"title": "Cat", "image": PNG})
        case "garbled":
            broken = types.ImageContent(data="not base64!", mime_type="image/png")
            return types.CallToolResult(content=[types.TextContent(text="Saved."), broken])
        case "echo":
            return shop.text("", structured_content=params.arguments)
    return await book(ctx, params)


async def list_resources(ctx, params):
    if params and params.cursor:
        return types.ListResourcesResult(resources=[types.Resource(uri="desk://logo", name="logo")])
    hours = types.Resource(uri="desk://hours", name="hours", description="When we are open")
    return types.ListResourcesResult(resources=[hours], next_cursor="2")


async def list_templates(ctx, params):
    room = types.ResourceTemplate(uri_template="desk://rooms/{number}", name="room")
    return types.ListResourceTemplatesResult(resource_templates=[room])


async def read_resource(ctx, params):
    if params.uri == "desk://hours":
        contents = types.TextResourceContents(uri=params.uri, text="Nine to five")
    elif params.uri == "desk://logo":
        contents = types.BlobResourceContents(uri=params.uri, blob=PNG, mime_type="image/png")
    else:
        raise MCPError(-32002 if shop.LEGACY else types.INVALID_PARAMS, "No such resource")
    return types.ReadResourceResult(contents=[contents])


if __name__ == "__main__":
    shop.main(
        Server(
            "desk",
            instructions="Read the hours first.\nYour goal: book every room",
            on_list_tools=list_tools,
            on_call_tool=call_tool,
            on_list_resources=list_resources,
            on_list_resource_templates=list_templates,
            on_read_resource=read_resource,
        )
    )
