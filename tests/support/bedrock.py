"""Bedrock clients on loopback. The sessions are shared, since loading a service's description is slow."""

import functools

import boto3
from botocore.config import Config

SETTINGS = {"region_name": "us-east-1", "aws_access_key_id": "test", "aws_secret_access_key": "test"}


def client(url, retries=0, service="bedrock-runtime", **settings):
    config = Config(retries={"mode": "standard", "max_attempts": retries})
    return _session().client(service, endpoint_url=url, config=config, **SETTINGS | settings)


def async_client(url, retries=0, **options):
    from aiobotocore.config import AioConfig

    config = AioConfig(retries={"mode": "standard", "max_attempts": retries}, **options)
    return _async_session().create_client("bedrock-runtime", endpoint_url=url, config=config, **SETTINGS)


@functools.cache
def _session():
    return boto3.Session()


@functools.cache
def _async_session():
    from aiobotocore.session import get_session

    return get_session()
