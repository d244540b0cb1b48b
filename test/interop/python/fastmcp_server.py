"""The test server on FastMCP. It serves HTTP if it is given a port."""

import os
import sys

import anyio
from fastmcp import Context, FastMCP
from fastmcp.tools import Tool
from mcp import types
from pydantic import BaseModel

server = FastMCP("fastmcp")
cancelled = 0


class Sum(BaseModel):
    sum: int


class Person(BaseModel):
    name: str


@server.tool
def add(a: int, b: int) -> Sum:
    return Sum(sum=a + b)


@server.tool
def digits() -> list[int]:
    return [1, 2, 3]


@server.tool
def fail() -> str:
    raise ValueError("out of order")


@server.tool
def state() -> dict[str, int]:
    return {"pid": os.getpid(), "cancelled": cancelled}


@server.tool
async def count(ctx: Context) -> str:
    for step in (1, 2, 3):
        await ctx.report_progress(step, 3)
    await ctx.warning("counted")
    return "done"


@server.tool
async def wait(ctx: Context) -> str:
    global cancelled
    try:
        await ctx.report_progress(1)
        await anyio.sleep_forever()
    finally:
        cancelled += 1


@server.tool
async def ask(ctx: Context) -> str:
    return (await ctx.elicit("Who?", Person)).data.name


@server.tool
def ask_first(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.input_responses:
        return ctx.input_responses["who"].content["name"]
    form = types.ElicitRequestFormParams(message="Who?", requested_schema=Person.model_json_schema())
    return types.InputRequiredResult(input_requests={"who": types.ElicitRequest(params=form)})


@server.tool
async def sample(ctx: Context) -> str:
    message = types.SamplingMessage(role="user", content=types.TextContent(text="Hi"))
    return (await ctx.session.create_message([message], max_tokens=9)).content.text


@server.tool
async def grow(name: str, ctx: Context) -> str:
    server.add_tool(Tool.from_function(digits, name=name))
    await ctx.send_notification(types.ToolListChangedNotification())
    return "done"


@server.prompt
def greet(name: str) -> str:
    return f"Hello, {name}"


@server.resource("note://hello")
def hello() -> str:
    return "A note"


if len(sys.argv) > 1:
    server.run("http", port=int(sys.argv[1]), show_banner=False, log_level="error")
else:
    server.run(show_banner=False)
