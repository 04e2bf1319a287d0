"""Loopback servers for the three WebSocket APIs. Their frames are written from the SDKs' types."""

import base64
import datetime
import itertools
import json
import ssl
import tempfile
import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from support import oracle, spelling
from support.provider import Call, Reply

AUDIO = base64.b64encode(b"a sound that no span may hold!").decode()
_serial = itertools.count(1)


class SocketServer:
    """A subclass answers one API's frames. `frames` has all that came, and `offered` the tools of each model call."""

    def __init__(self, tls=None):
        self.frames, self.offered = [], []
        self.instead = []  # Each is a list of frames, and is sent in place of one answer. None closes the connection.
        self._server = serve(self._talk, "127.0.0.1", 0, ssl=tls, compression=None)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._server.shutdown()

    def _talk(self, connection):
        with suppress(ConnectionClosed):
            self._send(connection, self.greet())
            for frame in connection:
                self.frames.append(frame)
                self._send(connection, self.answer(json.loads(frame)))

    def _send(self, connection, events):
        for event in events:
            if event is None:
                connection.close(1011, "The model is overloaded")
            else:
                connection.send(json.dumps(event))

    def greet(self):
        return []

    def answer(self, frame):
        return [frame]

    def reply_to(self, settings, may_call=True):
        """The model calls its first tool, if it has one, and otherwise speaks."""
        self.offered.append(tools := oracle.function_tools(settings))
        calls = [Call(tools[0]["name"], {"a": "x"})] if tools and may_call else []
        return Reply(None if calls else "Hello there", calls, id=f"resp_socket{next(_serial)}")


class ResponsesServer(SocketServer):
    def answer(self, frame):
        if self.instead:
            return self.instead.pop(0)
        return self.events(frame)

    def events(self, frame):
        reply = self.reply_to(frame, may_call="function_call_output" not in json.dumps(frame))
        lane = {key: frame[key] for key in ("stream_id",) if key in frame}
        return [event | lane for event in spelling.SPEAKERS["openai-responses"](reply, frame["model"], frame)[1]]


class RealtimeServer(SocketServer):
    def _send(self, connection, events):
        place = {"event_id": "event_1", "item_id": "item_3", "output_index": 0, "content_index": 0}
        super()._send(connection, [place | event for event in events])

    def greet(self):
        self.session = {"type": "realtime", "model": "gpt-realtime", "tools": [], "tool_choice": "auto", "prompt": None}
        return [{"type": "session.created", "session": self.session}]

    def answer(self, frame):
        match frame["type"]:
            case "session.update" | "response.create" if self.instead:
                return self.instead.pop(0)
            case "session.update":
                self.session = self.session | frame["session"]
                return [{"type": "session.updated", "session": self.session}]
            case "conversation.item.create":
                return [{"type": "conversation.item.added", "item": {"id": "item_1", **frame["item"]}}]
            case "input_audio_buffer.append":  # Voice detection hears the end of a sentence.
                item = {"id": "item_2", "type": "message", "role": "user", "content": [{"type": "input_audio"}]}
                heard = {"type": "conversation.item.input_audio_transcription.completed", "item_id": "item_2"}
                created, *rest = self.events({})
                added = {"type": "conversation.item.added", "item": item}
                return [added, created, heard | {"transcript": "Is it raining?"}, *rest]
            case "response.create":
                return self.events(frame.get("response") or {})
        return []

    def events(self, asked, status="completed"):
        reply = self.reply_to(self.session | asked)
        speech = {"type": "output_audio", "transcript": reply.text}
        item = {"id": "item_3", "type": "message", "role": "assistant", "content": [speech]}
        for call in reply.calls:
            item = {"id": "item_3", "type": "function_call", "call_id": call.id, "name": call.name, "arguments": "{}"}
        head = {"id": reply.id, "metadata": asked.get("metadata")}
        head["conversation_id"] = None if asked.get("conversation") == "none" else "conv_1"
        usage = {"input_tokens": 11, "output_tokens": 7, "input_token_details": {"cached_tokens": 4}}
        return [
            {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
            {"type": "conversation.item.added", "item": item},
            {"type": "response.output_audio.delta", "response_id": reply.id, "delta": AUDIO},
            {"type": "response.output_item.done", "response_id": reply.id, "item": item},
            {"type": "response.done", "response": head | {"status": status, "output": [item], "usage": usage}},
        ]


class LiveServer(SocketServer):
    """google-genai insists on TLS, so this has a certificate of its own."""

    def __init__(self):
        super().__init__(_self_signed())

    def answer(self, frame):
        ((kind, content),) = frame.items()
        if self.instead:
            return self.instead.pop(0)
        if kind == "setup":
            self.setup = content
            return [{"setupComplete": {}}]
        if kind.startswith("context"):
            self.setup = self.setup | ({"tools": content["tools"].get("tools")} if "tools" in content else {})
            return []
        reply = self.reply_to({"tools": self.setup.get("tools")}, may_call=kind.startswith("client"))
        if reply.calls:
            calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in reply.calls]
            return [{"toolCall": {"functionCalls": calls}}]
        heard = [{"serverContent": {"inputTranscription": {"text": words}}} for words in ("Is it ", "raining?")]
        return [
            *(heard if kind.startswith("realtime") else ()),
            {"serverContent": {"modelTurn": {"parts": [{"inlineData": {"mimeType": "audio/pcm", "data": AUDIO}}]}}},
            {"serverContent": {"outputTranscription": {"text": "Hello "}}},
            {"serverContent": {"outputTranscription": {"text": "there"}}},
            {
                "serverContent": {"turnComplete": True},
                "usageMetadata": {"promptTokenCount": 11, "responseTokenCount": 7},
            },
        ]


def _self_signed():
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=127.0.0.1")
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(1))
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    with tempfile.NamedTemporaryFile() as file:
        file.write(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
        file.flush()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file.name)
    return context
