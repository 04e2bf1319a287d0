"""Run each integration's tests on the oldest version that it declares, and the rest on our oldest dependencies.

    python scripts/check_oldest.py [NAME ...] [-- PYTEST ARGUMENTS]

The versions are read from the integrations and the pyproject files, so a floor cannot be lowered unchecked.
"""

import subprocess
import sys
import tomllib

from check_installs import ROOT, environment

from raindrop import plugins


def editable(package):
    return f"--editable={ROOT / 'packages' / package}"


PYTEST = ["pytest", "pytest-asyncio", "pytest-timeout", "hypothesis"]
OTHERS = "tests/seams/test_other_contracts.py"
HEAVY = "tests/seams/test_heavy_contracts.py"
BY_HAND = "tests/seams/test_by_hand.py"
LIBRARIES = ["httpx", "httpx2", "requests", "aiohttp"]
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
    "groq": ([], [HEAVY, "-k", "groq"]),
    "together": ([], [HEAVY, "-k", "together"]),
    "cerebras-cloud-sdk": ([], [HEAVY, "-k", "cerebras"]),
    "perplexityai": ([], [HEAVY, "-k", "TestPerplexity"]),
    "mistralai": (["google-auth[requests]"], [HEAVY, "-k", "mistral and not own_span and not responses"]),
    "openrouter": ([], [HEAVY, "-k", "TestOpenRouter"]),
    "huggingface-hub": ([], [HEAVY, "-k", "huggingface"]),
    "xai-sdk": ([], ["tests/seams/test_xai.py"]),
    **{library: ([*LIBRARIES, "openai", "anthropic", "boto3"], [BY_HAND, "-k", library]) for library in LIBRARIES},
}
# For each framework's package: the same. The first releases of LangChain 1 need the LangGraph of their day.
LANGCHAIN = ["langchain-openai", "langchain-anthropic"]
LANGGRAPH = ["langchain==1.0.0", "langgraph==1.0.0", "langgraph-prebuilt==1.0.0", "langgraph-checkpoint<3"]
NOT_ON_OLD_LANGCHAIN = "not event_streams and not (no_difference and arun)"
FRAMEWORKS = {
    "agno": ([], ["test_agno.py"]),
    "crewai": (["crewai[anthropic]", editable("raindrop-playground")], ["crewai_suite.py"]),
    "deep-agents": ([*LANGCHAIN, editable("raindrop-langchain")], ["test_deep_agents.py"]),
    "dspy": ([], ["test_dspy.py"]),
    "google-adk": (["litellm"], ["test_google_adk.py"]),
    "langchain": (
        [*LANGCHAIN, *LANGGRAPH],
        # langchain-core 1.0 gives a DeprecationWarning for any handler in an async run, which counts as a difference.
        ["test_langchain.py", "tests/frameworks/test_langchain_text.py", "-k", NOT_ON_OLD_LANGCHAIN],
    ),
    "mcp": ([], ["../mcp_capture/test_recording.py"]),
    "openai-agents": (["litellm"], ["test_openai_agents.py"]),
    "pydantic-ai": (["google-genai"], ["test_pydantic_ai.py"]),
    "strands": ([], ["test_strands.py"]),
}
OURS = [
    "tests/core",
    "tests/export",
    "tests/formats",
    "tests/tools",
    "tests/cli",
    "tests/store",
    "tests/proxy/test_relay.py",
    "tests/ui/test_api.py",
    "tests/ui/test_ingest.py",
    "tests/ui/test_command.py",
    "--ignore=tests/export/test_events.py",  # It imports a package of ours that needs Python 3.15.
]
NEED_NEWER = [
    # These use a current SDK, instrumentation or pytest plugin that does not install beside our oldest dependencies.
    "real_instrumentation",
    "sdks_accept",
    "ask_gemini",
    "with_gemini",
    "(http_librarys_span and gemini)",
    "ask_ollama",
    "interaction_streamed",
    "python_value",
    "agree_with_the_sdk",
    "accepted_or_check_says_why",
    "sdks_own_server",
    "fixture_and_its_update_flag",
    # These need the lazy imports of Python 3.15.
    "load_no_heavy_library",
    "no_import_is_lazy",
]


def oldest_dependencies(package):
    declared = tomllib.loads((ROOT / "packages" / package / "pyproject.toml").read_text())["project"]["dependencies"]
    return [editable(package), *(each.replace(">=", "==") for each in declared if ">=" in each)]


def checks():
    core = editable("raindrop-ai")
    floors = {each.distribution: each.requires for each in plugins.integrations() if each.package == "raindrop-ai"}
    # An SDK has floors of its own, so our other dependencies are left to the installer here.
    found = {sdk: ([core, f"{sdk}=={floors[sdk]}", *beside], tests) for sdk, (beside, tests) in SEAMS.items()}
    for each in plugins.integrations():
        if each.name in FRAMEWORKS:
            beside, (tests, *selection) = FRAMEWORKS[each.name]
            needs = [
                core,
                editable(each.package),
                f"{each.distribution}=={each.requires}",
                "openai",
                "anthropic",
                *beside,
            ]
            found[each.name] = needs, [f"tests/frameworks/{tests}", *selection]
    tracing = ["opentelemetry-exporter-otlp-proto-http", "opentelemetry-instrumentation-threading"]
    hosts = ["gevent", "gunicorn", "httpretty", "responses", "vcrpy"]
    ours = [*oldest_dependencies("raindrop-ai"), *oldest_dependencies("raindrop-playground")]
    found["dependencies"] = (
        [*ours, *tracing, *hosts, "openai", "anthropic", "boto3", "cohere", "google-genai", "litellm", "ollama"],
        [*OURS, "-k", f"not ({' or '.join(NEED_NEWER)})"],
    )
    return found


def main(arguments):
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    known, failed = checks(), []
    for name in arguments[:cut] or known:
        requirements, tests = known[name]
        print(f"{name}: {' '.join(each for each in requirements if '==' in each)}", flush=True)
        # The core and the playground run on 3.13, and some of these old releases have no wheel for a later Python.
        with environment(name, sys.executable if name in FRAMEWORKS else "3.13") as clean:
            try:
                clean.install("uv", *requirements, *PYTEST)
            except AssertionError as refusal:
                print(refusal, flush=True)
                failed.append(name)
                continue
            pytest = [clean.python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, *arguments[cut + 1 :]]
            if subprocess.run(pytest, cwd=ROOT).returncode:
                failed.append(name)
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
