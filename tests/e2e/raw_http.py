"""Clients that an HTTP library would not let us be."""

import resource
import socket


def connect(daemon, receive_buffer=None):
    host, port = daemon.listen.split(":")
    client = socket.socket()
    client.settimeout(100)
    if receive_buffer:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    client.connect((host, int(port)))
    return client


def head(daemon, method, path, key=None, **headers):
    headers = {"Host": "x", "Authorization": f"Bearer {key or daemon.key}", **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode()


def stalled(daemon, request):
    """A connection that has sent this, and takes next to nothing of the reply."""
    client = connect(daemon, receive_buffer=4096)
    client.sendall(request)
    return client


def allow_many_sockets():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
