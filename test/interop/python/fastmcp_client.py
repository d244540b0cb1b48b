"""The test client on FastMCP."""

import anyio
from commands import call, emit, on_message, serve
from fastmcp import Client
from fastmcp.client.transports import StdioTransport


async def on_log(message):
    emit(event="log", value=message.data)


async def on_question(_message, _type, _params, _context):
    return {"name": "Ada"}


async def on_sampling(_messages, _params, _context):
    return "Hello"


def connect(opening):
    return Client(
        opening.get("url") or StdioTransport(opening["command"], opening["args"], keep_alive=False),
        mode="legacy" if opening["mode"] == "legacy" else "auto",
        log_handler=on_log,
        message_handler=on_message,
        elicitation_handler=on_question,
        sampling_handler=on_sampling,
    )


async def perform(client, command):
    def call_tool(name, arguments, on_progress):
        return client.call_tool_mcp(name, arguments, progress_handler=on_progress)

    match command["action"]:
        case "tools":
            return await client.list_tools_mcp()
        case "prompts":
            return await client.list_prompts_mcp()
        case "resources":
            return await client.list_resources_mcp()
        case "prompt":
            return await client.get_prompt(command["name"], command["arguments"])
        case "read":
            return await client.read_resource_mcp(command["name"])
        case _:
            return await call(call_tool, command)


anyio.run(serve, connect, perform)
