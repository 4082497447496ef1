"""The stock E2B SDKs, pointed at a daemon in the way that its users do it."""

import base64
import json
import struct

import pytest
from e2b_code_interpreter import Sandbox


def e2b_variables(daemon, key=None):
    key = "e2b_" + (key or daemon.key).removeprefix("pdk_")
    return {"E2B_API_URL": daemon.url, "E2B_SANDBOX_URL": daemon.url, "E2B_API_KEY": key}


def point_at(patch, daemon):
    for name, value in e2b_variables(daemon).items():
        patch.setenv(name, value)


@pytest.fixture(scope="module")
def e2b_daemon(daemon):
    with pytest.MonkeyPatch.context() as patch:
        point_at(patch, daemon)
        yield daemon


@pytest.fixture(scope="module")
def sandbox(e2b_daemon):
    """One for all the tests of a module."""
    with Sandbox.create(timeout=900, envs={"TEAM": "finance"}) as shared:
        yield shared


def access_headers(sandbox):
    return {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": sandbox._envd_access_token}


def b64(data):
    return base64.b64encode(data).decode()


def envelope(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def messages_of(body):
    """Every message of a Connect stream; the last holds its error, if any."""
    messages = []
    while body:
        _, size = struct.unpack(">BI", body[:5])
        messages.append(json.loads(body[5 : 5 + size]))
        body = body[5 + size :]
    return messages
