"""The client of Paddock's native API: start with `Client` or `AsyncClient`."""

from . import options, records
from ._async.cells import AsyncCell, AsyncStream
from ._async.client import AsyncClient
from ._async.commands import AsyncCommand, AsyncCommandStream
from ._async.session import AsyncSession
from ._blocking.cells import Cell, Stream
from ._blocking.client import Client
from ._blocking.commands import Command, CommandStream
from ._blocking.session import Session
from .errors import (
    CellFailed,
    Conflict,
    ConnectionLost,
    Forbidden,
    InvalidRequest,
    LimitReached,
    NotFound,
    PaddockError,
    SessionEnded,
    TooLarge,
    Unauthorized,
    Unavailable,
    Unreachable,
    Unsupported,
)
from .results import CaseResult, Chart, CommandResult, Execution, Output, Result

__all__ = [
    "AsyncCell",
    "AsyncClient",
    "AsyncCommand",
    "AsyncCommandStream",
    "AsyncSession",
    "AsyncStream",
    "CaseResult",
    "Cell",
    "CellFailed",
    "Chart",
    "Client",
    "Command",
    "CommandResult",
    "CommandStream",
    "Conflict",
    "ConnectionLost",
    "Execution",
    "Forbidden",
    "InvalidRequest",
    "LimitReached",
    "NotFound",
    "Output",
    "PaddockError",
    "Result",
    "Session",
    "SessionEnded",
    "Stream",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
    "Unsupported",
    "options",
    "records",
]
