"""A client as tutorials teach it: JSON-RPC written by hand, and a LangGraph graph that routes and then responds.

Usage: tutorial_client.py QUESTION COMMAND...
"""

import json
import subprocess
import sys
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from openai import OpenAI

question, *command = sys.argv[1:]
server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
model = OpenAI()


class State(TypedDict):
    question: str
    result: str
    answer: str


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def request(method, params):
    """Like its models, it uses one id throughout, and takes the next line for the reply."""
    send(id="1", method=method, params=params)
    return json.loads(server.stdout.readline())["result"]


def complete(prompt):
    reply = model.chat.completions.create(model="stand-in", messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content


def route(state):
    choice = json.loads(complete(f"Choose a tool and its parameters, as JSON, for: {state['question']}"))
    result = request("tools/call", {"name": choice["tool"], "arguments": choice["parameters"]})
    return {"result": result["content"][0]["text"]}


def respond(state):
    return {"answer": complete(f"Answer {state['question']} from: {state['result']}")}


client_info = {"name": "tutorial", "version": "1"}
request("initialize", {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client_info})
send(method="notifications/initialized")
graph = StateGraph(State).add_sequence([route, respond]).add_edge(START, "route").add_edge("respond", END)
print(graph.compile().invoke({"question": question})["answer"])
server.stdin.close()
sys.exit(server.wait())
