"""Cuts a process off from real providers. Its subprocesses inherit the cleaned environment."""

import atexit
import ipaddress
import os
import re
import shutil
import sys
import tempfile

INHERITED = re.compile(
    r"(OPENAI|ANTHROPIC|CLAUDE|AZURE|AWS|GOOGLE|GEMINI|VERTEX|CO|COHERE|OLLAMA|DEEPSEEK|XAI|PERPLEXITY|MISTRAL"
    r"|CLOUDSDK|CLOUD_ML|GROQ|TOGETHER|CEREBRAS|OPENROUTER|HF"
    r"|LANGSMITH|LANGCHAIN|LOGFIRE|OTEL|RAINDROP|TRACELOOP)_.*|.*_(API_KEY|BASE_URL)|CLAUDECODE"
)
SETTINGS = {
    "OPENAI_API_KEY": "test",
    "ANTHROPIC_API_KEY": "test",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "TRACELOOP_TELEMETRY": "false",
    "RAINDROP_WORKSHOP": "0",
    "NO_PROXY": "127.0.0.1,localhost,::1",
}


def isolate_process():
    for name in [name for name in os.environ if INHERITED.fullmatch(name)]:
        del os.environ[name]
    home, owner = tempfile.mkdtemp(prefix="raindrop-home-"), os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(home, ignore_errors=True))
    os.environ.update(SETTINGS, HOME=home)
    sys.addaudithook(_refuse_other_hosts)


def _refuse_other_hosts(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if not _is_loopback(host.decode() if isinstance(host, bytes) else host):
        raise ConnectionRefusedError(f"tests reach loopback only, not {host}")


def _is_loopback(host):
    try:
        return not host or host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
