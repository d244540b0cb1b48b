"""The test client on the official Python SDK."""

import anyio
from commands import call, emit, on_message, serve
from mcp import Client, StdioServerParameters, types


async def on_log(params):
    emit(event="log", value=params.data)


async def on_question(_context, _params):
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def on_sampling(_context, _params):
    return types.CreateMessageResult(role="assistant", content=types.TextContent(text="Hello"), model="none")


def connect(opening):
    return Client(
        opening.get("url") or StdioServerParameters(command=opening["command"], args=opening["args"]),
        mode="legacy" if opening["mode"] == "legacy" else "auto",
        log_level="info" if opening["mode"] == "modern" else None,
        logging_callback=on_log,
        message_handler=on_message,
        elicitation_callback=on_question,
        sampling_callback=on_sampling,
    )


async def perform(client, command):
    def call_tool(name, arguments, on_progress):
        return client.call_tool(name, arguments, progress_callback=on_progress)

    match command["action"]:
        case "tools":
            return await client.list_tools()
        case "prompts":
            return await client.list_prompts()
        case "resources":
            return await client.list_resources()
        case "prompt":
            return await client.get_prompt(command["name"], command["arguments"])
        case "read":
            return await client.read_resource(command["name"])
        case _:
            return await call(call_tool, command)


anyio.run(serve, connect, perform)
