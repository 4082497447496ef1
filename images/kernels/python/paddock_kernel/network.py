"""What to tell code whose connection failed, under whatever the policy lets it reach."""

import os


def summary() -> str:
    """The daemon's words for what can be reached. Empty if nothing can."""
    return os.getenv("PADDOCK_NETWORK", "")


def no_route(clients: str = "requests, httpx or curl") -> str:
    if not summary():
        return "The sandbox has no network. Upload the data as a file instead."
    text = f"There is no DNS here, and no direct connection out. {summary()}"
    if os.getenv("https_proxy"):
        text += f" Use a client that follows $https_proxy, such as {clients}."
    return text


def refused_socket() -> str | None:
    """None unless the guest guards the network, as in a pod."""
    rule = {
        "tcp": "Only Unix sockets and TCP to 127.0.0.1 work here, not UDP or IPv6.",
        "none": "Only Unix sockets work here, not even TCP to localhost.",
    }.get(os.getenv("PADDOCK_LOOPBACK", ""))
    return rule and f"{rule} {no_route()}"


def own_localhost() -> str:
    return (
        "In the sandbox, localhost is the sandbox's own, not your machine, and nothing there "
        "listens on that port. Start the server in the sandbox, or upload the data as a file. "
        + summary()
    ).rstrip()
