"""The keyword arguments that several calls share. They are the native API's fields."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

Content = str | bytes


class Narrowing(TypedDict, total=False):
    """Gives up part of what the policy lets a sandbox reach."""

    allow: Sequence[str]
    deny: Sequence[str]
    services: Sequence[str]


class SandboxOptions(TypedDict, total=False):
    policy: str | None
    user: str | None
    memory_mb: int | None
    env: Mapping[str, str] | None
    network: Narrowing | None


class SessionOptions(SandboxOptions, total=False):
    allowed_imports: Sequence[str] | None
    labels: Mapping[str, str] | None
    checkpoint: str | None
    ttl_s: int | None
    auto_pause: bool | None
    auto_resume: bool | None
    pause_limit_s: int | None


class RunOptions(SandboxOptions, total=False):
    allowed_imports: Sequence[str] | None
    language: str | None
    timeout_ms: int | None
    return_files: bool | None


class ProgramOptions(SandboxOptions, total=False):
    language: str | None
    filename: str | None
    timeout_ms: int | None
    cpu_ms: int | None
    wait_ms: int | None


class Case(TypedDict, total=False):
    stdin: Content | None
    args: Sequence[str] | None


class CellOptions(TypedDict, total=False):
    language: str | None
    context: str | None
    timeout_ms: int | None


class CommandOptions(TypedDict, total=False):
    stdin: str | None
    folder: str | None
    env: Mapping[str, str] | None
    timeout_ms: int | None


class Filters(TypedDict, total=False):
    name: str | None
    user: str | None
    tenant: str | None
    order: Literal["newest", "oldest"] | None


class KeyOptions(TypedDict, total=False):
    name: str | None
    user: str | None
    expires_in_s: int | None
    read_only: bool | None
    asserts_users: bool | None
