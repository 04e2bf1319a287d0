"""Capture one Bedrock client with raindrop-bedrock, and print its span.

It talks to a scripted provider on this machine, unless you pass --live.
"""

import argparse
import sys
from contextlib import nullcontext

import boto3
import scripted_provider
from botocore.config import Config
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from raindrop_bedrock import create_raindrop_bedrock

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "integer"}}, "required": ["order_id"]}
REFUND = {"toolSpec": {"name": "refund", "description": "Pay an order back", "inputSchema": {"json": SCHEMA}}}


def describe(span):
    offered, called = span.attributes["ai.prompt.tools"], span.attributes.get("raindrop.tools.called", ())
    return f"{span.name}\n  offered: {' '.join(offered)}\n  called:  {' '.join(called)}\n"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--live", action="store_true", help="use your AWS credentials and region, at your cost")
live = parser.parse_args().live

with nullcontext() if live else scripted_provider.serve() as url:
    settings = {}
    if not live:
        print(f"Talking to a scripted provider at {url}, not a model. --live uses the real one.", file=sys.stderr)
        settings = {"endpoint_url": url, "region_name": "us-east-1", "config": Config(proxies={})}
        settings |= {"aws_access_key_id": "scripted", "aws_secret_access_key": "scripted"}

    rd = create_raindrop_bedrock(user_id="u7", exporter=ConsoleSpanExporter(out=sys.stdout, formatter=describe))
    bedrock = rd.wrap(boto3.client("bedrock-runtime", **settings))
    bedrock.converse(
        modelId="us.amazon.nova-lite-v1:0",
        messages=[{"role": "user", "content": [{"text": "Please refund order 1042."}]}],
        toolConfig={"tools": [REFUND]},
    )
    rd.flush()
