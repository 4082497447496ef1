"""What a call can raise. Code that fails in a sandbox is a result, and raises nothing."""


class PaddockError(Exception):
    """`code` is the API's, such as "not_found". `retry_after_s` is the daemon's advice."""

    code = "internal"
    retry_after_s: float | None = None


class InvalidRequest(PaddockError):
    code = "invalid_request"


class Unsupported(PaddockError):
    code = "unsupported"


class Unauthorized(PaddockError):
    code = "unauthorized"


class Forbidden(PaddockError):
    code = "forbidden"


class NotFound(PaddockError):
    code = "not_found"


class Conflict(PaddockError):
    code = "conflict"


class SessionEnded(PaddockError):
    code = "session_ended"


class TooLarge(PaddockError):
    code = "too_large"


class LimitReached(PaddockError):
    code = "limit_reached"


class Unavailable(PaddockError):
    code = "unavailable"


class Unreachable(Unavailable):
    """No connection was made, so the request had no effect."""


class ConnectionLost(Unavailable):
    """The reply did not come, or not whole. The request may have had its effect."""


class CellFailed(PaddockError):
    """Only from `Execution.check()`. The message is the traceback."""

    code = "cell_failed"
