"""The credentials of AWS and Google Cloud, which their own libraries find and renew."""

import os
import threading
from typing import Any


class Aws:
    """Finding credentials and the endpoint is slow, so one of these serves all the requests to a target."""

    def __init__(self, url: str | None, *, signed: bool) -> None:
        import botocore.config
        import botocore.exceptions
        import botocore.session

        session = botocore.session.Session()
        self._region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or (url and "us-east-1")
        self._credentials = session.get_credentials() if signed else None
        if signed and self._credentials is None:
            raise botocore.exceptions.NoCredentialsError
        self.ca_bundle: str | None = session.get_config_variable("ca_bundle")
        if url is None:  # a client knows the region's address, and settings such as FIPS; it sends nothing
            unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
            url = session.create_client("bedrock-runtime", self._region, config=unsigned).meta.endpoint_url
        self.url = str(url)

    def sign(self, url: str, content: bytes, headers: dict[str, str]) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest("POST", url, headers, content)
        if self._credentials:
            SigV4Auth(self._credentials.get_frozen_credentials(), "bedrock", self._region).add_auth(request)
        return dict(request.headers)


class Google:
    """The application default credentials."""

    def __init__(self) -> None:
        import google.auth

        self._lock = threading.Lock()
        self._credentials: Any = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]

    def headers(self, url: str) -> dict[str, str]:
        from google.auth.transport.requests import Request

        headers: dict[str, str] = {}
        with self._lock:  # so that requests side by side renew the token once
            self._credentials.before_request(Request(), "POST", url, headers)
        return headers
