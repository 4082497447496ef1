"""Tunnels, through the channel: credit, ends, and what a cancel means."""

import pytest
from guest import Guest
from harness import eventually

PORT, WINDOW = 3128, 64 << 10


@pytest.fixture(scope="module")
def guest():
    with Guest({"ports": [PORT]}) as started:
        started.printed("import socket")
        yield started


@pytest.fixture
def tunnel(guest):
    """Its other end is `link`, in the kernel."""
    stream = guest.open("net.accept")
    guest.printed(f"link = socket.create_connection(('127.0.0.1', {PORT}))")
    guest.until(lambda: stream.events)
    assert stream.events == [{"port": PORT}]
    stream.credit = 1 << 20  # Stream.write() waits for a whole frame's worth
    yield stream
    stream.cancel()


def raised(guest, code):
    return (guest.start_cell(code).wait()["exception"] or {}).get("name")


def test_it_sends_no_more_than_its_window_until_granted_more(guest, tunnel):
    tunnel.renews = False
    guest.printed(f"link.sendall(bytes({2 * WINDOW})); link.shutdown(socket.SHUT_WR)")
    guest.until(lambda: len(tunnel.output) > WINDOW - 100)
    guest.ask("ping")
    assert len(tunnel.output) <= WINDOW
    tunnel.grant(4 * WINDOW)
    guest.until(lambda: {"end": True} in tunnel.events)
    assert len(tunnel.output) == 2 * WINDOW


def test_a_cancel_before_an_end_is_a_reset(guest, tunnel):
    tunnel.cancel()
    assert raised(guest, "link.recv(1)") == "ConnectionResetError"


def test_a_cancel_after_an_end_delivers_the_rest(guest, tunnel):
    tunnel.write(b"answer").end().cancel()
    assert guest.printed("print(link.makefile().read())") == "answer"


def test_a_program_that_sends_for_ever_is_cut_off_once_the_daemon_has_left(guest, tunnel):
    tunnel.end().cancel()
    eventually(
        lambda: raised(guest, "link.send(b'tick')") in ("BrokenPipeError", "ConnectionResetError"),
        "the guest to close its socket",
    )
