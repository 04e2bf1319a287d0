"""One virtual environment for each product, outside the checkout. All hold the same SDKs."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "raindrop-bench"

_COMMON = [
    "openai",
    "anthropic",
    "boto3",
    "aiobotocore",
    "aiohttp",  # This is only an extra of aiobotocore.
    "google-genai",
    "langchain",
    "langchain-openai",
    "opentelemetry-sdk",
    "opentelemetry-exporter-otlp-proto-http",
]
_SHARED = ("openai", "anthropic", "bedrock", "langchain")
_OLD_GENAI = "google-genai<3"  # OpenTelemetry's instrumentation, which Logfire uses, refuses version 3
REQUIREMENTS = {
    "raindrop": [f"--editable={path}" for path in sorted((ROOT / "packages").iterdir())],
    "raindrop-core": [f"--editable={ROOT / 'packages' / 'raindrop-ai'}"],
    "openllmetry": [f"opentelemetry-instrumentation-{name}" for name in (*_SHARED, "google-generativeai")],
    "openinference": [f"openinference-instrumentation-{name}" for name in (*_SHARED, "google-genai")],
    "otel": [
        *(f"opentelemetry-instrumentation-genai-{name}>=1.3b0" for name in _SHARED),
        "opentelemetry-instrumentation-google-genai>=1.3b0",
        _OLD_GENAI,
    ],
    "logfire": ["logfire[google-genai]", _OLD_GENAI],
    "vendor": ["raindrop-ai==0.0.75", "opentelemetry-sdk<1.46"],  # It imports a name that later SDKs have dropped.
}
# The distribution whose version stands for each peer.
_MAIN = {
    "openllmetry": "opentelemetry-instrumentation-openai",
    "openinference": "openinference-instrumentation-openai",
    "otel": "opentelemetry-instrumentation-genai-openai",
    "logfire": "logfire",
    "vendor": "raindrop-ai",
}


def python(name):
    return CACHE / name / "bin" / "python"


def prepare(name):
    """Install it, unless it was installed from the same requirements. The workspace's date fixes the versions."""
    date = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"]["exclude-newer"]
    arguments = [f"--exclude-newer={date}", *_COMMON, *REQUIREMENTS[name]]
    stamp = CACHE / name / "requirements"
    if stamp.exists() and stamp.read_text() == repr(arguments):
        return
    print(f"installing {name} in {CACHE}", file=sys.stderr)
    CACHE.mkdir(parents=True, exist_ok=True)
    subprocess.run(["uv", "venv", "-q", "--clear", "--python", sys.executable, name], cwd=CACHE, check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", python(name), *arguments], cwd=CACHE, check=True)
    stamp.write_text(repr(arguments))


def versions(name):
    """Of a peer's main distribution, or of the SDKs beside us."""
    wanted = [_MAIN[name]] if name in _MAIN else _COMMON[:-1]
    found = (path.stem.replace("_", "-").rsplit("-", 1) for path in (CACHE / name).glob("lib/*/*/*.dist-info"))
    return {distribution: version for distribution, version in sorted(found) if distribution in wanted}
