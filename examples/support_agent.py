"""A support agent with two bugs that its answers do not show: `refund` is missing from some turns, and a tool fails.

    raindrop run examples/support_agent.py
    raindrop why refund
    raindrop why track_parcel

Its one line of Raindrop, `begin`, makes each turn one trace.
It talks to a scripted provider on this machine, unless you pass --live.
"""

import argparse
import json
import sys
from contextlib import nullcontext

import scripted_provider

import raindrop

SYSTEM = "You are the support agent of a tea shop. Act with your tools, and answer in one sentence."
QUESTIONS = [
    "Where is order 1041?",
    "Please refund order 1042, the teapot arrived broken.",
    "Order 1043 is the wrong tea. I want my money back.",
]
ORDERS = {1041: "shipped", 1042: "delivered", 1043: "delivered"}
MAX_STEPS = 5


def lookup_order(order_id: int) -> str:
    """Look up the status of an order."""
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


def track_parcel(order_id: int) -> str:
    """Find where an order's parcel is now."""
    raise ConnectionError("the carrier refused our API key")


def refund(order_id: int) -> str:
    """Pay an order back in full."""
    if order_id not in ORDERS:
        return f"There is no order {order_id}."
    ORDERS[order_id] = "refunded"
    return f"Order {order_id} is refunded."


SCHEMA = {"type": "object", "properties": {"order_id": {"type": "integer"}}, "required": ["order_id"]}


def tools_for(question):
    """Saves tokens by offering only what a turn seems to need. The bug: not everybody says "refund"."""
    tools = [lookup_order, track_parcel]
    if "refund" in question.lower():
        tools.append(refund)
    return {tool.__name__: tool for tool in tools}


def run(tool, arguments):
    """As most agents do, this hands a tool's error to the model, so no log ever shows it."""
    try:
        return tool(**arguments)
    except ConnectionError as error:
        return json.dumps({"error": str(error)})


def ask_openai(client, model, question):
    tools = tools_for(question)
    declared = [
        {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": SCHEMA}}
        for name, tool in tools.items()
    ]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    for _ in range(MAX_STEPS):
        reply = client.chat.completions.create(model=model, messages=messages, tools=declared).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = run(tools[call.function.name], json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "A colleague will take this over."


def ask_anthropic(client, model, question):
    tools = tools_for(question)
    declared = [{"name": name, "description": tool.__doc__, "input_schema": SCHEMA} for name, tool in tools.items()]
    messages = [{"role": "user", "content": question}]
    for _ in range(MAX_STEPS):
        reply = client.messages.create(model=model, max_tokens=1024, system=SYSTEM, messages=messages, tools=declared)
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": run(tools[block.name], block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return "".join(block.text for block in reply.content if block.type == "text")
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return "A colleague will take this over."


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", nargs="*", default=QUESTIONS, help="what the customer says, one turn each")
    parser.add_argument("--sdk", choices=["openai", "anthropic"], default="openai")
    parser.add_argument("--model")
    parser.add_argument("--live", action="store_true", help="use OPENAI_API_KEY or ANTHROPIC_API_KEY, at your cost")
    options = parser.parse_args()

    if options.sdk == "openai":
        from openai import DefaultHttpxClient
        from openai import OpenAI as Client

        ask, model = ask_openai, options.model or "gpt-5-mini"
    else:
        from anthropic import Anthropic as Client
        from anthropic import DefaultHttpxClient

        ask, model = ask_anthropic, options.model or "claude-haiku-4-5"

    with nullcontext() if options.live else scripted_provider.serve() as url:
        if options.live:
            client = Client()
        else:
            print(f"Talking to a scripted provider at {url}, not a model. --live uses the real one.", file=sys.stderr)
            direct = DefaultHttpxClient(mounts={"all://127.0.0.1": None})  # past any proxy in the environment
            client = Client(base_url=url + "/v1" * (options.sdk == "openai"), api_key="scripted", http_client=direct)
        for question in options.questions:
            with raindrop.begin(user_id="u7", event="support", input=question):
                answer = ask(client, model, question)
            print(f"Customer: {question}\nAgent:    {answer}")


if __name__ == "__main__":
    main()
