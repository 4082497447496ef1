"""What the daemon says of sessions, files and itself. The native API's pages explain the fields."""

from datetime import date, datetime
from typing import Any

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field


class Record(BaseModel):
    """A newer daemon's further fields are kept, in `model_extra`."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)


class Limits(Record):
    cpus: float
    memory_bytes: int
    pids: int
    workspace_bytes: int
    workspace_on_disk: bool = False
    output_bytes: int
    results_bytes: int
    execution_ms: int
    idle_ms: int
    lifetime_ms: int


class Service(Record):
    name: str
    protocol: str
    address: str
    variable: str
    description: str | None


class Network(Record):
    allow: list[str]
    services: list[Service]
    index: str | None
    previews: str | None
    summary: str


class Policy(Record):
    name: str
    image: str
    runtime: str | None
    limits: Limits
    preload: list[str]
    allowed_imports: list[str] | None
    datasets: list[str]
    wheelhouse: bool
    standby: bool = False
    keep_ms: int | None = None
    max_wait_ms: int | None = None
    network: Network | None = None


class Ending(Record):
    at: datetime
    reason: str
    message: str


class SessionInfo(Record):
    id: str
    name: str | None
    user: str | None
    tenant: str
    policy: str
    state: str
    """running, paused, asleep or ended."""
    container: str
    created_at: datetime
    expires_at: datetime
    idle_expires_at: datetime | None
    saved_at: datetime | None
    save_problem: str | None
    ended: Ending | None
    labels: dict[str, str]
    limits: Limits
    languages: list[str]
    allowed_imports: list[str] | None
    datasets: list[str]
    auto_pause: bool
    auto_resume: bool
    pause_limit_s: int | None
    network: Network | None = None


class Checkpoint(Record):
    id: str
    name: str | None
    session: str
    tenant: str
    user: str | None
    policy: str
    size_bytes: int
    created_at: datetime
    expires_at: datetime


class Context(Record):
    id: str
    language: str
    folder: str
    execution: str | None


class RunningCommand(Record):
    pid: int
    argv: list[str]
    folder: str


class Preview(Record):
    url: str
    token: str | None
    port: int
    public: bool
    expires_at: datetime


class Token(Record):
    token: str = Field(repr=False)
    session: str
    expires_at: datetime


class Entry(Record):
    name: str
    path: str
    type: str
    """file, folder, link or other."""
    size: int
    modified_at: datetime


class Listing(Record):
    path: str
    entries: list[Entry]
    truncated: bool


class MadeFiles(Record):
    files: list[str]
    has_more: bool
    truncated: bool


class Description(Record):
    path: str
    format: str
    tables: list[dict[str, Any]]
    notes: list[str]
    text: str

    def __str__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": self.text}


class Thumbnail(Record):
    mime: str
    data: Base64Bytes = Field(alias="base64", repr=False)
    note: str


class Packages(Record):
    python: str
    packages: dict[str, str]
    dependencies: list[str] = Field(default_factory=list)


class Identity(Record):
    tenant: str
    admin: bool
    user: str | None
    session: str | None
    read_only: bool
    asserts_users: bool


class Health(Record):
    status: str
    version: str
    engine: str = "docker"


class Key(Record):
    id: str
    key: str | None = Field(default=None, repr=False)
    """Only when it has just been made."""
    tenant: str
    name: str | None
    user: str | None
    read_only: bool = False
    asserts_users: bool = False
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class SnapshotState(Record):
    in_use: bool
    reason: str


class Leases(Record):
    warm: int
    cold: int


class Pool(Record):
    policy: str
    image: str
    warm: int
    warm_target: int
    starting: int
    leased: int
    max: int
    waiting: int
    problem: str | None
    snapshot: SnapshotState
    leases: Leases | None = None


class Engine(Record):
    name: str
    ready: bool
    version: str
    problem: str | None


class Memory(Record):
    host_bytes: int
    available_bytes: int
    committed_bytes: int
    budget_bytes: int


class PoolReport(Record):
    instance: str
    engine: Engine
    memory: Memory
    pools: list[Pool]


class AuditEvent(Record):
    id: int
    at: datetime
    tenant: str | None
    user: str | None
    key: str | None
    action: str
    session: str | None
    policy: str | None
    result: str
    detail: dict[str, Any]


class Usage(Record):
    tenant: str
    day: date | None = None
    user: str | None = None
    stored_bytes: int | None = None
    sessions: int
    executions: int
    execution_ms: int
    session_ms: int
    cpu_ms: int
    uploaded_bytes: int
    downloaded_bytes: int
    saved_bytes: int
    connections: int
    sent_bytes: int
    received_bytes: int


class Storage(Record):
    tenant: str
    stored_bytes: int
    limit_bytes: int | None
    sessions_asleep: int
    checkpoints: int


class UsageReport(Record):
    usage: list[Usage]
    storage: list[Storage]
