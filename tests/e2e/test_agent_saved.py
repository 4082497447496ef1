"""The agent's named threads, on a policy that saves sessions."""

import contextlib
import json
import re

import pytest
from harness import Daemon, Session, eventually, policy
from lasting import await_save, keeping, sleep, state_of, stored_files
from model_server import Reply, call, cell, repeat_last_result
from release import DaemonOf, released
from user import NOWHERE, User

POLICIES = {"keeping": keeping(python="{standby: true}"), "other": keeping(), "plain": policy()}
FILES = "!grep . data/* *.txt"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with contextlib.closing(Daemon(tmp_path_factory.mktemp("threads"), POLICIES)) as private:
        yield private.start()


@pytest.fixture(autouse=True)
def on_the_keeping_policy(user):
    user.policy = "keeping"


def session_of(user, thread="t"):
    return Session(user.daemon.http, user.session_of(thread))


def answer_to(user, code, thread="t", **options):
    return user.ask([cell(code), repeat_last_result], "--thread", thread, **options).stdout


def news(user):
    """What the model was told along with the latest question."""
    return user.last_request.questions[-1].removesuffix("What is in the data?")


def uploads_to(session):
    audit = {"session": session.id, "action": "file.write"}
    return len(session.http.get("/api/v1/admin/audit", params=audit).json()["events"])


def lose_sandbox(daemon, session):
    daemon.remove(session.describe()["container"])
    eventually(lambda: state_of(session) == "asleep", "the loss to be noticed")


def test_tomorrow_s_question_finds_its_frame_and_its_files_as_they_were(user):
    user.write("n.csv", "n\n41\n")
    load = "import pandas as pd; df = pd.read_csv('data/n.csv'); open('made.txt', 'w').write('x')"
    user.ask([call("upload_file", local_file_name="n.csv"), cell(load), Reply("Ok.")], "-t", "t")
    session, system = session_of(user), user.last_request.system
    session.put("data/n.csv", b"changed")
    sleep(session)

    assert answer_to(user, "print(df.n.sum() + 1, open('data/n.csv').read())") == "42 changed\n"
    assert (news(user), user.last_request.system) == ("", system)
    assert (session_of(user).id, uploads_to(session)) == (session.id, 2)


def test_lost_variables_are_named_once_before_the_model_writes_a_cell(user):
    answer_to(user, "x = 41; numbers = (n for n in [1])")
    sleep(session_of(user))
    user.run("sessions", "wake", session_of(user).id)
    assert "numbers" in user.run("chat", "--thread", "t").stderr  # and no question follows

    assert answer_to(user, "x + 1") == "42\n"
    assert re.fullmatch(
        r"\[Note from the system: These variables [^\n]*: numbers\.\]\s+", news(user)
    )
    answer_to(user, "x")
    assert news(user) == ""


def test_files_that_an_old_save_lacks_are_put_back(user, start_daemon):
    tenants = "default: {policies: [keeping], limits: {storage: 1MiB}}\n"
    user.use_daemon(start_daemon({"keeping": keeping(), "tenants": tenants}))
    answer_to(user, "x = 1; open('made.txt', 'w').write('old')")
    session = session_of(user)
    await_save(session)
    user.write("late.csv", "late")

    def lose_it(seen):
        lose_sandbox(user.daemon, session)
        return Reply("Done.")

    # The large file makes every later save fail, so the first one is what it wakes from.
    session.run("import os; open('large', 'wb').write(os.urandom(4 << 20))")
    write = "x = 2; open('made.txt', 'w').write('new'); open('more.txt', 'w').write('more')"
    user.ask([call("upload_file", local_file_name="late.csv"), cell(write), lose_it], "-t", "t")

    found = answer_to(user, f"print(x)\n{FILES}").split()
    assert found == ["1", "data/late.csv:late", "made.txt:new", "more.txt:more"]
    assert "as it was saved at" in news(user) and "put back" in news(user)
    assert "new one" not in news(user) and "gone" not in news(user)


def test_a_session_that_is_gone_is_replaced_and_the_model_is_told(user):
    answer_to(user, "x = 1; open('made.txt', 'w').write('kept')")
    sleep(first := session_of(user))
    user.run("sessions", "delete", first.describe()["name"])

    assert answer_to(user, "print('x' in dir(), open('made.txt').read())") == "False kept\n"
    assert "variables and imports are gone" in news(user)
    assert user.session_of("t")["name"] and session_of(user).id != first.id


def test_a_session_that_cannot_wake_names_the_way_out(user):
    answer_to(user, "x = 1")
    sleep(session := session_of(user))
    for path in stored_files(user.daemon):
        path.unlink()

    refused = user.ask([], "--thread", "t", status=4).stderr

    user.run(*re.search("`agentctl (sessions delete .*?)`", refused)[1].split())
    assert state_of(session) == "ended" and answer_to(user, "'x' in dir()") == "False\n"


def test_after_a_crash_the_model_is_told_just_what_became_of_its_variables(user):
    script = [cell("x = 41"), cell("x = 0; import os; os._exit(3)"), cell("x"), Reply("Ok.")]
    user.ask(script)
    _, crash, after = user.last_request.results
    assert "as they were before this cell" in crash and after == "41\n"
    assert not re.search("lost|gone|restarted", crash)

    user.policy = "plain"
    user.ask(script)
    assert "all variables are gone" in user.last_request.results[1]


@pytest.mark.parametrize("thread", ["sales", "-Q1: Café & 東京 " + "x" * 70, "東京"])
def test_two_people_with_one_key_and_one_thread_name_share_nothing(user, tmp_path, thread):
    other = User(tmp_path / "other", user.daemon)
    other.policy = user.policy
    try:
        answer_to(user, "x = 1", thread)
        assert answer_to(other, "'x' in dir()", thread) == "False\n"
        names = {each.session_of(thread)["name"] for each in (user, other)}
    finally:
        other.leave()
    assert len(names) == 2
    assert all(re.fullmatch(r"thread-(sales-|Q1-Caf-x+-)?\w{12}", name) for name in names)


def test_another_policy_or_deleting_the_thread_leaves_nothing_stored(user):
    answer_to(user, "open('made.txt', 'w').write('kept')")
    for user.policy in ("other", "plain", "keeping"):
        earlier = session_of(user)
        assert answer_to(user, "print(open('made.txt').read())") == "kept\n"
        assert state_of(earlier) == "ended" and "variables and imports are gone" in news(user)
        assert (user.session_of("t")["name"] is None) == (user.policy == "plain")
    sleep(last := session_of(user))

    assert user.run("threads", "delete", "t").stderr == ""
    assert (state_of(last), stored_files(user.daemon)) == ("ended", [])


def test_a_thread_can_be_deleted_with_no_daemon(user):
    answer_to(user, "1")
    with session_of(user) as session:
        warning = user.run("threads", "delete", "t", env={"PADDOCK_URL": NOWHERE}).stderr
    assert f"agentctl sessions delete {session.id}" in warning
    assert user.json("threads")["threads"] == []


def test_without_a_thread_s_name_nothing_is_stored(user):
    report = json.loads(user.ask([cell("x = 1"), Reply("Ok.")], "--json").stdout)
    described = user.session_of(report["thread"])
    assert (described["name"], described["state"]) == (None, "ended")


def test_a_released_thread_keeps_its_session_and_then_gets_one_that_lasts(user):
    user.use_model("openai").script[:] = [cell("x = 41"), Reply("Ok.")]
    done = released().run("agentctl", "ask", "-p", "keeping", "-t", "t", "Hi", **user.options({}))
    assert done.returncode == 0, done.stderr

    assert answer_to(user, "x + 1") == "42\n" and user.session_of("t")["name"] is None
    user.end_session_of("t")
    answer_to(user, "x = 7")
    sleep(session_of(user))
    user.model.script[:] = [cell("x"), repeat_last_result]
    assert released().run("agentctl", "ask", "-t", "t", "Hi", **user.options({})).stdout == "7\n"
    assert answer_to(user, "x") == "7\n" and news(user) == ""


@pytest.mark.docker
def test_an_older_daemon_keeps_a_thread_s_sandbox_as_it_did(user, tmp_path):
    old = DaemonOf(released(), tmp_path / "old", {"keeping": policy(image=released().image)})
    with contextlib.closing(old):
        user.use_daemon(old.start())
        answer_to(user, "x = 41")
        assert answer_to(user, "x + 1") == "42\n"
        assert "all variables are gone" in answer_to(user, "import os; os._exit(3)")


def test_an_image_too_old_to_save_is_named_and_costs_no_file(user, start_daemon):
    user.use_daemon(start_daemon({"keeping": keeping(image=released().image)}))
    told = answer_to(user, "x = 41; open('made.txt', 'w').write('kept')")
    eventually(lambda: user.session_of("t")["save_problem"], "a save to fail")
    answer = answer_to(user, "x + 1")
    told += news(user) + answer  # it comes with whichever reply follows the failure
    assert answer.startswith("42\n") and told.count("could not be saved") == 1 and "too old" in told

    lose_sandbox(user.daemon, session_of(user))

    assert answer_to(user, "print('x' in dir(), open('made.txt').read())").startswith("False kept")
    assert "variables and imports are gone" in news(user)
