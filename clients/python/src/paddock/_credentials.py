"""Finds the daemon and the key as agentctl does."""

import ipaddress
import json
import os
import re
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from .errors import InvalidRequest, Unauthorized

DEFAULT_URL = "http://127.0.0.1:7410"
LOGIN_VERSION = 1


def _own_folder(variable: str, otherwise: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / otherwise) / "paddock"


def _stored_login() -> dict[str, Any]:
    path = _own_folder("XDG_CONFIG_HOME", ".config") / "login.json"
    try:
        login = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise InvalidRequest(f"cannot read {path}: {error}; run `agentctl login` again") from None
    if login.get("version") != LOGIN_VERSION:
        raise InvalidRequest(f"{path} is of a newer format; upgrade paddock-sandbox")
    return login


def _admin_key() -> str | None:
    for folder in (_own_folder("XDG_STATE_HOME", ".local/state"), Path("/var/lib/paddock")):
        with suppress(OSError):
            return (folder / "admin.key").read_text()
    return None


def _is_url(text: str) -> bool:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host)


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InvalidRequest(f"the CA file {ca_file} is no readable PEM file: {error}") from None


def _is_loopback(url: str) -> bool:
    host = httpx.URL(url).host
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def connection_settings(url: str | None, key: str | None, ca_file: str | None) -> dict[str, Any]:
    """The arguments of an httpx client. A stored key goes only to the URL that it is for."""
    url = url or os.environ.get("PADDOCK_URL")
    key = os.environ.get("PADDOCK_API_KEY") or None if key is None else key
    ca_file = ca_file or os.environ.get("PADDOCK_CA_FILE")
    login = {} if url and key is not None else _stored_login()
    url = (url or str(login.get("url", DEFAULT_URL))).strip().rstrip("/")
    if not _is_url(url):
        raise InvalidRequest(f"{url!r} is not a daemon's URL; give one such as {DEFAULT_URL}")
    if url == login.get("url"):
        key = login.get("key") if key is None else key
        ca_file = ca_file or login.get("ca_file")
    if key is None and _is_loopback(url):
        key = _admin_key()
    if not key or not re.fullmatch(r"[!-~]+", key.strip()):
        raise Unauthorized(
            f"there is no usable key for {url}; pass api_key, set PADDOCK_API_KEY, "
            "or run `agentctl login`"
        )
    return {
        "base_url": url,
        "headers": {"Authorization": f"Bearer {key.strip()}"},
        "verify": _trusting(ca_file),
        "trust_env": not _is_loopback(url),  # a proxy has a loopback of its own
        # The daemon limits how long code runs, and a paused session's cell may wait for days.
        "timeout": httpx.Timeout(None, connect=10),
        "limits": httpx.Limits(max_connections=None),
    }
