"""A toy agent framework, for the example integration to capture."""

import json


class Agent:
    def __init__(self, name, client, tools):
        self.name, self.client, self.tools = name, client, {tool.__name__: tool for tool in tools}

    def run(self, prompt):
        declared = [{"type": "function", "function": {"name": name}} for name in self.tools]
        messages = [{"role": "user", "content": prompt}]
        while True:
            reply = self.client.chat.completions.create(model="m", messages=messages, tools=declared).choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply)
            for call in reply.tool_calls:
                result = self.use(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    def use(self, name, arguments):
        return self.tools[name](**arguments)
