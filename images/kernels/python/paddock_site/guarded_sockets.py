"""Fits `socket` to the guest's network guard, which allows only IPv4.

Its socket() and connect() wait for the guest, so a signal can end them before they have begun.
Linux repeats them only for a handler with SA_RESTART, and Python's have none. Python would raise,
or take the connection for one that is under way.
"""

import _socket
import errno
import os
from typing import Any

_plain = _socket.socket


def install(socket: Any) -> None:
    if socket.socket.connect is connect:
        return
    initialise, look_up = socket.socket.__init__, socket.getaddrinfo

    def __init__(self: Any, *arguments: Any, **options: Any) -> None:
        while True:
            try:
                initialise(self, *arguments, **options)
            except InterruptedError:
                continue
            return

    def getaddrinfo(*arguments: Any, **options: Any) -> Any:
        """Servers, http.server for one, take the first answer."""
        answers = look_up(*arguments, **options)
        return [each for each in answers if each[0] != _socket.AF_INET6] or answers

    socket.socket.__init__, socket.getaddrinfo, socket.has_ipv6 = __init__, getaddrinfo, False
    socket.socket.connect, socket.socket.connect_ex = connect, connect_ex


def _never_began(self: Any) -> bool:
    """After a connect() that seemed to succeed. If the peer has reset it, the next is EISCONN."""
    try:
        self.getpeername()
    except OSError as error:
        return error.errno == errno.ENOTCONN and self.type == _socket.SOCK_STREAM
    return False


def _repeat(self: Any, address: Any) -> int:
    while (number := _plain.connect_ex(self, address)) == errno.EINTR or (
        not number and _never_began(self)
    ):
        pass
    return 0 if number == errno.EISCONN else number


def connect_ex(self: Any, address: Any, /) -> int:
    number = _plain.connect_ex(self, address)
    is_lost = number == errno.EINTR or (not number and _never_began(self))
    return _repeat(self, address) if is_lost else number


def connect(self: Any, address: Any, /) -> None:
    number = connect_ex(self, address)
    if number == errno.EAGAIN and self.gettimeout() and self.family != _socket.AF_UNIX:
        raise TimeoutError("timed out")
    if number:
        raise OSError(number, os.strerror(number))
