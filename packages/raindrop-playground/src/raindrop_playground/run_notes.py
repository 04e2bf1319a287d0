"""What a program tells `raindrop run` besides its calls, so that an empty run can be explained.

A note is an empty file in a folder that lasts as long as the run. It is there however the program ends.
"""

import functools
import os
from contextlib import suppress
from pathlib import Path

from raindrop import plugins
from raindrop.patching import when_imported

FOLDER_VARIABLE = "RAINDROP_RUN_NOTES"
LISTENING = "listening"

# The import names of SDKs for hosted models that have no integration here. A plugin may supply one.
_OTHER_SDKS = (
    "ai21",
    "aleph_alpha_client",
    "azure.ai.inference",
    "dashscope",
    "fireworks",
    "friendli",
    "google.generativeai",
    "ibm_watsonx_ai",
    "llama_api_client",
    "llama_stack_client",
    "lmstudio",
    "oci.generative_ai_inference",
    "portkey_ai",
    "qianfan",
    "reka",
    "replicate",
    "sambanova",
    "vertexai.generative_models",
    "volcenginesdkarkruntime",
    "writerai",
    "zai",
    "zhipuai",
)


def start_notes() -> None:
    """In the program: note that capture is on, and each SDK that it does not know as that is imported."""
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return

    def note(name: str, module: object = None) -> None:
        with suppress(OSError):  # A daemon may outlive the run.
            Path(folder, name).touch()

    note(LISTENING)
    known = {integration.module for integration in plugins.integrations()}
    for name in _OTHER_SDKS:
        if name not in known:
            when_imported(name, functools.partial(note, name))
