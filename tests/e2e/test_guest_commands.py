"""Recorded commands, through the channel. The guest's output limit here is 1 MiB."""

import pytest
from guest import Guest
from harness import eventually

MIB = 1 << 20


@pytest.fixture(scope="module")
def guest():
    with Guest() as started:
        yield started


def leave_running(guest, script, **fields):
    """The pid of a command that nobody follows."""
    stream = guest.open("command.start", argv=["bash", "-c", script], stdin=True, **fields)
    guest.until(lambda: stream.events)
    stream.cancel()
    assert stream.events[0]["whole"]
    return stream.events[0]["pid"]


def is_running(guest, pid):
    return pid in [command["pid"] for command in guest.ask("command.list")["commands"]]


def run_unfollowed(guest, script):
    pid = leave_running(guest, script, recorded=True)
    eventually(lambda: not is_running(guest, pid), "the command to end")
    return pid


def follow_once_it_has_printed(guest, pid):
    guest.shell("until rm printed; do sleep 0.01; done")
    return guest.open("command.follow", pid=pid)


def let_go(guest, pid):
    assert guest.open("command.input", pid=pid, close=True).end().wait() == {}


def test_an_ended_command_can_be_followed_again_and_again_but_not_signalled(guest):
    pid = run_unfollowed(guest, "printf 'out\\xff'; echo err >&2; exit 3")
    for _ in range(2):
        stream = guest.open("command.follow", pid=pid)
        assert stream.wait()["exit_code"] == 3
        assert (stream.output, stream.errors) == (b"out\xff", b"err\n")
        assert stream.events == [{"pid": pid, "terminal": False, "whole": True}]
    assert guest.ask("command.signal", pid=pid)["error"]["code"] == "not_found"


@pytest.mark.parametrize(("recorded", "output"), [(True, b"early\nlate\n"), (False, b"late\n")])
def test_a_follower_gets_what_was_recorded_and_then_the_rest(guest, recorded, output):
    pid = leave_running(guest, "echo early; touch printed; cat; echo late", recorded=recorded)
    stream = follow_once_it_has_printed(guest, pid)
    let_go(guest, pid)
    assert stream.wait()["exit_code"] == 0
    assert (stream.output, stream.events[0]["whole"]) == (output, recorded)


def test_slow_followers_get_the_last_of_each_output_before_the_exit(guest):
    script = "seq 500000; seq 500000 >&2; exec >&- 2>&-; touch printed; cat >/dev/null"
    pid = leave_running(guest, script, recorded=True)
    slow, leaving = follow_once_it_has_printed(guest, pid), guest.open("command.follow", pid=pid)
    slow.renews = leaving.renews = False
    let_go(guest, pid)
    guest.shell(f"while kill -0 {pid}; do sleep 0.01; done")
    assert not slow.has_closed()
    slow.grant(2 * MIB)
    leaving.cancel()
    assert slow.wait()["exit_code"] == 0 and not slow.events[0]["whole"]
    tail = "".join(f"{number}\n" for number in range(1, 500001)).encode()[-MIB:]
    assert slow.output == slow.errors == tail


@pytest.mark.parametrize(("script", "kept"), [("head -c 1500000 /dev/zero", 3), ("true", 64)])
def test_only_the_newest_recordings_are_kept(guest, script, kept):
    pids = [run_unfollowed(guest, script) for _ in range(kept + 1)]
    assert guest.ask("command.follow", pid=pids[0])["error"]["code"] == "not_found"
    assert guest.ask("command.follow", pid=pids[1])["exit_code"] == 0
