"""What the two Python clients share: reading commands and writing replies, as ../peers.mjs describes them."""

import json
import sys

import anyio
from mcp import types


def emit(**message):
    text = json.dumps(message, default=lambda model: model.model_dump(mode="json", by_alias=True, exclude_none=True))
    print(text, flush=True)


async def read():
    line = await anyio.to_thread.run_sync(sys.stdin.readline)
    return json.loads(line) if line else None


async def on_message(message):
    if isinstance(message, types.ToolListChangedNotification):
        emit(event="tools")


async def call(call_tool, command):
    with anyio.CancelScope() as scope:

        async def on_progress(progress, _total, _message):
            emit(event="progress", value=progress)
            if command["action"] == "abandon":
                scope.cancel()

        return await call_tool(command["name"], command["arguments"], on_progress)


async def listen(client, task_status):
    async with client.listen(tools_list_changed=True) as changes:
        task_status.started()
        async for _ in changes:
            emit(event="tools")


async def serve(connect, perform):
    while opening := await read():
        async with connect(opening) as client, anyio.create_task_group() as tasks:
            if opening["mode"] == "modern" and client.protocol_version >= "2026":
                await tasks.start(listen, client)
            emit(result=client.protocol_version)
            while (command := await read())["action"] != "close":
                try:
                    emit(result=await perform(client, command))
                except Exception as error:
                    emit(error=repr(error))
            tasks.cancel_scope.cancel()
        emit(result=None)
