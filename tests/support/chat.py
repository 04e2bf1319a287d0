"""The request of every SDK whose body is that of Chat Completions."""

from support.contract import SeamContract


def chat_tool(name, description, schema):
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


class ChatShaped(SeamContract):
    declare = staticmethod(chat_tool)

    def request(self, tools=None, text="Refund order 7"):
        return {
            "model": self.model,
            "messages": [{"role": "user", "content": text}],
            **({} if tools is None else {"tools": tools}),
        }
