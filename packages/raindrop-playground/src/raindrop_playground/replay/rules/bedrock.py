"""The rules of Bedrock's Converse API, whatever the model."""

from raindrop_playground.replay.rules.outgoing import Outgoing, inside


def fit_settings(request: Outgoing) -> None:
    if request.format == "bedrock-converse":
        for name in ("temperature", "topP"):
            request.cap(inside(request.body, "inferenceConfig"), name, "Bedrock takes 0 to 1")
