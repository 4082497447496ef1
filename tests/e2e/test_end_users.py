"""What an app needs to serve people: session tokens, limits per user, and a record of who acted."""

import os

import pytest
from harness import Daemon, Session, eventually, refusal
from lasting import keeping, sleep

POLICIES = {
    "keeping": keeping(),
    "tenants": """
        app: {policies: [keeping]}
        thrifty: {policies: [keeping], limits: {sessions_per_user: 1, storage_per_user: 3MiB}}
    """,
}
SESSIONS = "/api/v1/sessions"
KEYS = "/api/v1/admin/keys"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), POLICIES)
    try:
        yield daemon.start()
    finally:
        daemon.close()


def events(team, **filters):
    return team.http.get("/api/v1/admin/audit", params=filters).json()["events"]


def test_a_token_works_in_its_session_until_it_expires(team):
    key = team.new_key("app")
    with team.open(team.client(key["key"]), name="work", user="ada") as session:
        made = session.http.post(f"{session.url}/tokens").json()
        brief = session.http.post(f"{session.url}/tokens", json={"ttl_s": 1}).json()
        session.printed("x = 6")
        sleep(session)
        team.stop()
        team.start()

        held = Session(team.client(made["token"]), session.describe())
        assert held.http.get("/api/v1/whoami").json()["session"] == made["session"] == session.id
        held.put("n", b"7")
        assert held.printed("print(x * int(open('n').read()))") == "42"
        late = team.client(brief["token"])
        eventually(lambda: "expired" in late.get(session.url).text, "the token to expire")
        too_long = session.http.post(f"{session.url}/tokens", json={"ttl_s": 31 * 86400})
        assert "2592000" in refusal(too_long, 400)

    refusal(session.http.post(f"{session.url}/tokens"), 410)
    acts = [(event["action"], event["key"], event["user"]) for event in events(team, user="ada")]
    assert ("token.create", key["id"], "ada") in acts
    assert ("file.write", f"{key['id']}+token", "ada") in acts
    assert made["token"] not in team.log + str(events(team))


def test_an_idempotency_key_and_an_mcp_session_belong_to_their_user(team):
    app = team.client(team.new_key("app")["key"])

    def run(user, number):
        body = {"code": f"print({number})", "user": user}
        return app.post("/api/v1/run", json=body, headers={"Idempotency-Key": "same"}).json()

    printed = [run(user, n)["stdout"] for n, user in enumerate(("eve", "joe", None, "eve"))]
    assert printed == ["0\n", "1\n", "2\n", "0\n"]

    def ask(user, method, params, **headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return app.post("/mcp", params={"user": user}, json=message, headers=headers)

    hello = ask("eve", "initialize", {"protocolVersion": "2025-06-18"})
    handle = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}
    assert ask("eve", "tools/list", {}, **handle).status_code == 200
    assert ask("joe", "tools/list", {}, **handle).status_code == 404
    with team.open(app, user="eve") as eves:
        call = {"name": "run_python_code", "arguments": {"code": "1", "sandbox": eves.id}}
        assert "no session" in ask("joe", "tools/call", call).text


def test_each_user_has_a_share_of_sessions_and_of_storage(team):
    thrifty = team.client(team.new_key("thrifty")["key"])

    def filled(**fields):
        session = team.open(thrifty, **fields)
        session.put("noise", os.urandom(2 << 20))
        return session

    first = filled(user="ada", name="first")
    assert "sessions_per_user" in refusal(thrifty.post(SESSIONS, json={"user": "ada"}), 429)
    sleep(first)
    sleep(filled(user="bob", name="first"))
    team.stop()
    team.start()

    with filled(user="ada", name="second") as second:
        assert "sessions_per_user" in refusal(first.submit("1"), 429)
        assert "storage_per_user of 3 MiB" in refusal(thrifty.post(f"{second.url}/sleep"), 429)
        first.end()
        sleep(second)
    with team.open(thrifty), team.open(thrifty):
        pass  # what has no user has only the tenant's limits


def test_usage_and_the_audit_log_say_who_acted(team, agentctl):
    app = team.client(team.new_key("app")["key"])
    for user, cells in (("=kim", 2), ("lee", 1)):
        with team.open(app, user=user) as session:
            for _ in range(cells):
                session.run("1")

    def usage(**query):
        return team.http.get("/api/v1/admin/usage", params={"tenant": "app", **query}).json()[
            "usage"
        ]

    by_user = {row["user"]: row["executions"] for row in usage(by="user")}
    assert (by_user["=kim"], by_user["lee"]) == (2, 1)
    assert sum(by_user.values()) == usage()[0]["executions"]
    assert [row["executions"] for row in usage(by="day", user="=kim")] == [2]
    assert {event["session"] for event in events(team, user="lee")} == {session.id}

    assert '"app","\'=kim",1,2,' in agentctl("usage", "--by-user", "--csv", env=team.env).stdout
    shown = agentctl("audit", "--user", "lee", env=team.env).stdout
    assert "USER" in shown and "lee" in shown and "kim" not in shown


def test_the_kinds_of_key_outlast_a_restart(team, agentctl):
    watcher = agentctl("key", "create", "--read-only", env=team.env).stdout.strip()
    front = agentctl("key", "create", "--tenant", "app", "--asserts-users", env=team.env)
    team.stop()
    team.start()

    who = team.client(watcher).get("/api/v1/whoami").json()
    assert (who["admin"], who["read_only"]) == (True, True)
    assert team.client(front.stdout.strip()).get("/api/v1/whoami").json()["asserts_users"]
    listed = agentctl("key", "list", env={**team.env, "PADDOCK_API_KEY": watcher}).stdout
    assert "read-only" in listed and "asserts users" in listed
    assert "name the key's tenant" in refusal(team.http.post(KEYS, json={}), 400)
    both = {"tenant": "app", "asserts_users": True, "user": "ada"}
    assert "cannot also" in refusal(team.http.post(KEYS, json=both), 400)
