"""The test server on the official Python SDK. It serves HTTP if it is given a port."""

import os
import sys
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve, Sample
from mcp.types import CreateMessageResult, SamplingMessage, TextContent
from pydantic import BaseModel

server = MCPServer("python", log_level="ERROR")
cancelled = 0


class Sum(BaseModel):
    sum: int


class Person(BaseModel):
    name: str


@server.tool()
def add(a: int, b: int) -> Sum:
    return Sum(sum=a + b)


@server.tool()
def digits() -> list[int]:
    return [1, 2, 3]


@server.tool()
def fail() -> str:
    raise ValueError("out of order")


@server.tool()
def state() -> dict[str, int]:
    return {"pid": os.getpid(), "cancelled": cancelled}


@server.tool()
async def count(ctx: Context) -> str:
    for step in (1, 2, 3):
        await ctx.report_progress(step, 3)
    await ctx.warning("counted")
    return "done"


@server.tool()
async def wait(ctx: Context) -> str:
    global cancelled
    try:
        await ctx.report_progress(1)
        await anyio.sleep_forever()
    finally:
        cancelled += 1


@server.tool()
async def ask(ctx: Context) -> str:
    return (await ctx.elicit("Who?", Person)).data.name


def who() -> Elicit[Person]:
    return Elicit("Who?", Person)


@server.tool()
def ask_first(person: Annotated[Person, Resolve(who)]) -> str:
    return person.name


def greeting() -> Sample:
    return Sample([SamplingMessage(role="user", content=TextContent(text="Hi"))], max_tokens=9)


@server.tool()
def sample(reply: Annotated[CreateMessageResult, Resolve(greeting)]) -> str:
    return reply.content.text


@server.tool()
async def grow(name: str, ctx: Context) -> str:
    server.add_tool(digits, name=name)
    # The SDK has one call for each era.
    await ctx.notify_tools_changed()
    await ctx.session.send_tool_list_changed()
    return "done"


@server.prompt()
def greet(name: str) -> str:
    return f"Hello, {name}"


@server.resource("note://hello")
def hello() -> str:
    return "A note"


if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
