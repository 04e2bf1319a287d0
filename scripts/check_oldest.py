"""Run each seam's contract on the oldest SDK that it declares, and the rest on our oldest dependencies.

    python scripts/check_oldest.py [NAME ...] [-- PYTEST ARGUMENTS]

The versions are read from the integrations and the pyproject files, so a floor cannot be lowered unchecked.
"""

import subprocess
import sys
import tomllib

from check_installs import ROOT, environment

from raindrop import plugins

PYTEST = ["pytest", "pytest-asyncio", "pytest-timeout", "hypothesis"]
OTHERS = "tests/seams/test_other_contracts.py"
# For each SDK: what else its tests import, and which they are.
SEAMS = {
    "openai": ([], ["tests/seams/test_openai_contract.py"]),
    "anthropic": (["boto3", "google-auth[requests]"], ["tests/seams/test_anthropic_contract.py"]),
    "botocore": (["boto3"], ["tests/seams/test_bedrock_contract.py", "-k", "not _async"]),
    "aiobotocore": (["boto3"], ["tests/seams/test_bedrock_contract.py"]),
    "google-genai": ([], [OTHERS, "-k", "Gemini or TestVertex or automatic_function or cached_content"]),
    "cohere": ([], [OTHERS, "-k", "cohere"]),
    "ollama": ([], [OTHERS, "-k", "ollama and not compatible"]),
    "litellm": (["boto3"], ["tests/seams/test_litellm.py"]),
}
OURS = [
    *("tests/core", "tests/export", "tests/formats", "tests/tools", "tests/cli", "tests/store"),
    *("tests/proxy/test_relay.py", "tests/ui/test_api.py", "tests/ui/test_ingest.py", "tests/ui/test_command.py"),
]
# These use a current SDK or instrumentation that does not install beside our oldest dependencies.
NEED_NEWER = ["real_instrumentation", "sdks_accept", "ask_gemini", "ask_ollama", "interaction_streamed", "python_value"]
NEED_NEWER += ("agree_with_the_sdk", "accepted_or_check_says_why")  # their oracles need a newer pydantic


def oldest_dependencies(package):
    declared = tomllib.loads((ROOT / "packages" / package / "pyproject.toml").read_text())["project"]["dependencies"]
    return [
        f"--editable={ROOT / 'packages' / package}",
        *(each.replace(">=", "==") for each in declared if ">=" in each),
    ]


def checks():
    core = oldest_dependencies("raindrop-ai")
    floors = {each.distribution: each.requires for each in plugins.integrations() if each.package == "raindrop-ai"}
    found = {sdk: ([*core, f"{sdk}=={floors[sdk]}", *beside], tests) for sdk, (beside, tests) in SEAMS.items()}
    tracing = ["opentelemetry-exporter-otlp-proto-http", "opentelemetry-instrumentation"]
    ours = [*core, *oldest_dependencies("raindrop-playground"), *oldest_dependencies("raindrop-google-adk")]
    found["dependencies"] = (
        [*ours, *tracing, "openai", "anthropic", "boto3"],
        [*OURS, "-k", f"not ({' or '.join(NEED_NEWER)})"],
    )
    return found


def main(arguments):
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    known, failed = checks(), []
    for name in arguments[:cut] or known:
        requirements, tests = known[name]
        print(f"{name}: {' '.join(each for each in requirements if '==' in each)}", flush=True)
        with environment() as clean:
            clean.install("uv", *requirements, *PYTEST)
            pytest = [clean.python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, *arguments[cut + 1 :]]
            if subprocess.run(pytest, cwd=ROOT).returncode:
                failed.append(name)
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
