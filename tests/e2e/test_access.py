"""Every route, with every kind of caller. The routes are read from the daemon's own tables."""

import re

import pytest
from harness import ROOT, Daemon, eventually, refusal
from lasting import keeping

POLICIES = {
    "keeping": keeping(),
    "tenants": "red: {policies: [keeping]}\nblue: {policies: [keeping]}",
}
NATIVE = "native/routes.c"
WEBUI = "open_webui/routes.c"
TABLES = [NATIVE, "mcp/protocol.c", "dify/routes.c", "sandbox_fusion/routes.c", WEBUI]

# What a session token and a read-only key may do. These are spelled out, not read from the table.
TOKEN_IS_REFUSED = re.compile(r"/(fork|checkpoints|previews|tokens)$")
OPEN_TO_ALL = {"/api/v1/whoami", "/api/v1/openapi.json"}
LISTS = OPEN_TO_ALL | {
    "/api/v1/sessions",
    "/api/v1/sessions/{id}",
    "/api/v1/checkpoints",
    "/api/v1/checkpoints/{checkpoint}",
    "/api/v1/policies",
}


def routes(*tables):
    """(method, pattern, whether it needs a key) for each row."""
    for name in tables:
        table = (ROOT / "manager/api" / name).read_text()
        for macro, prefix in re.findall(r'^#define (\w+) "(/.*)"$', table, re.MULTILINE):
            table = table.replace(f' {macro} "', f' "{prefix}').replace(
                f" {macro},", f' "{prefix}",'
            )
        rows = re.findall(r'\{"([A-Z]+)", +"([^"]+)",\s+\w+,\s+ACCESS_(\w+)', table)
        assert rows and len(rows) == len(re.findall(r"\w,\s+ACCESS_", table)), name
        for method, pattern, access in rows:
            yield method, pattern.replace("...", ""), access != "PUBLIC"


def guarded(team, *tables):
    for method, pattern, needs_key in routes(*tables):
        if needs_key:
            yield method, pattern, re.sub(r"\{\w+\}", "x", pattern.replace("{id}", team.work.id))


def is_the_admins(pattern):
    return "/admin/" in pattern or pattern == "/metrics"


def token_for(session, **fields):
    return (
        session.http.post(f"{session.url}/tokens", json=fields).raise_for_status().json()["token"]
    )


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """Red's user "ada" has a session, which nothing in these tests may change."""
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), POLICIES)
    try:
        daemon.start()
        daemon.red = daemon.client(daemon.new_key("red")["key"])
        daemon.work = daemon.open(daemon.red, user="ada")
        daemon.work.put("x", b"secret")
        yield daemon
        assert daemon.work.get("x") == b"secret"
    finally:
        daemon.close()


def test_the_openapi_file_has_exactly_the_daemon_s_routes(team):
    paths = team.http.get("/api/v1/openapi.json").json()["paths"]
    described = {(method.upper(), path) for path in paths for method in paths[path]}
    assert described == {(method, pattern) for method, pattern, _ in routes(NATIVE)}


def test_the_security_page_lists_every_route_that_needs_no_key(team):
    tables = [
        path for path in (ROOT / "manager/api").glob("*/*.c") if "PUBLIC," in path.read_text()
    ]
    public = {pattern for _, pattern, needs_key in routes(*tables) if not needs_key}
    section = (
        (ROOT / "docs/security.md").read_text().split("## What needs no key")[1].split("##")[0]
    )
    assert set(re.findall(r"`(/[^`]*)`", section)) == public
    for pattern in public:
        assert team.client(None).get(pattern.replace("{name}", "app.js")).status_code in (200, 302)


def test_every_route_checks_its_key(team):
    revoked = team.new_key("red", asserts_users=True)
    revoked_client = team.client(revoked["key"])
    orphan = revoked_client.post(f"{team.work.url}/tokens").json()["token"]
    assert team.http.delete(f"/api/v1/admin/keys/{revoked['id']}").status_code == 204
    token = token_for(team.work)
    forged = token[:30] + ("f" if token[30] != "f" else "e") + token[31:]

    for key in (None, "pdk_" + "0" * 40, "x", "pdt_", revoked["key"], orphan, forged):
        stranger = team.client(key)
        stranger.headers.update({"X-User-Id": "ada", **({"X-Api-Key": key} if key else {})})
        for method, pattern, path in guarded(team, *TABLES):
            reply = stranger.request(method, path)
            assert reply.status_code == 401, (path, key)
            assert stranger.request(method, path, auth=("x", key or "")).status_code == 401, path
            assert "basic" not in reply.headers.get("WWW-Authenticate", "").lower()
            if pattern.startswith("/api/v1"):
                assert re.search("key|token", refusal(reply, 401)), path


@pytest.mark.parametrize("fields", [{"tenant": "blue"}, {"tenant": "red", "user": "bob"}])
def test_a_foreign_key_finds_nothing(team, fields):
    foreign = team.client(team.new_key(**fields)["key"])
    for method, pattern, path in guarded(team, NATIVE):
        if is_the_admins(pattern):
            assert "admin key" in refusal(foreign.request(method, path), 403)
        elif "{id}" in pattern:
            assert "no session" in refusal(foreign.request(method, path), 404)


@pytest.mark.parametrize(
    ("fields", "asserted"),
    [
        ({"tenant": "blue", "asserts_users": True}, "ada"),
        ({"tenant": "red", "asserts_users": True}, "bob"),
        ({"tenant": "red", "user": "bob"}, "ada"),
        ({"tenant": "red"}, "ada"),
    ],
)
def test_a_foreign_front_end_or_user_reaches_none_of_a_user_s_files(team, fields, asserted):
    foreign = team.client(team.new_key(**fields)["key"])
    foreign.headers["X-User-Id"] = asserted
    given = {"path": "diary", "paths": ["diary"], "source": "diary", "destination": "moved"}
    given |= {"code": "open('diary').read()", "command": "cat diary", "query": "ecre"}
    with team.open(team.red, name="open-webui", user="ada") as adas:
        adas.put("diary", b"secret")
        for method, pattern, _ in guarded(team, WEBUI):
            path = pattern.replace("{path}", "home/user/diary")
            query = {"query": "ecre"} if "matches" in path else {"path": "diary"}
            body = {**given, "content": "changed"} if "mkdir" not in path else {"path": "folder"}
            reply = foreign.request(method, path, params=query, json=body)
            assert "secret" not in reply.text, path
            assert (reply.status_code == 403) == (fields == {"tenant": "red"}), path
        assert adas.get("diary") == b"secret"


def test_a_token_opens_no_other_session_and_nothing_outside_its_own(team):
    with team.open(user="ada") as other:
        holder = team.client(token_for(other))  # made by the admin, whose powers it must not have
        for method, pattern, path in guarded(team, *TABLES):
            reply = holder.request(method, path)
            if pattern in OPEN_TO_ALL:
                assert reply.status_code == 200
            elif pattern.startswith("/api/v1/sessions/") and not TOKEN_IS_REFUSED.search(pattern):
                assert "no session" in refusal(reply, 404), path
            else:
                assert reply.status_code in (401, 403), path
                own = holder.request(method, path.replace(team.work.id, other.id))
                assert own.status_code == reply.status_code, path
        assert holder.post("/sandboxes", json={"templateID": "keeping"}).status_code == 403
        assert holder.post(f"/sandboxes/{other.id}/connect", json={}).status_code == 403


@pytest.mark.parametrize("tenant", [None, "red"])
def test_a_read_only_key_sees_lists_and_reports_and_nothing_else(team, tenant):
    reader = team.client(team.new_key(tenant, read_only=True)["key"])
    for method, pattern, path in guarded(team, *TABLES):
        status = reader.request(method, path).status_code
        if method == "GET" and (pattern in LISTS or (is_the_admins(pattern) and not tenant)):
            assert status == (404 if "{checkpoint}" in pattern else 200), path
        else:
            assert status in (401, 403), path
    assert "read-only" in refusal(reader.get(f"{team.work.url}/files/x"), 403)
    assert reader.post(f"/sandboxes/{team.work.id}/connect", json={}).status_code == 403


@pytest.mark.parametrize(
    ("path", "language"),
    [("/dify/v1/sandbox/run", "python3"), ("/sandbox-fusion/run_code", "python")],
)
@pytest.mark.parametrize("owner", [{"tenant": "blue"}, {"tenant": "red", "user": "bob"}])
def test_a_door_s_program_is_its_key_s_whoever_it_names(team, path, language, owner):
    key = team.new_key(**owner)
    body = {"code": "print(open('x').read())", "language": language, "user": "ada"}
    reply = team.client(key["key"]).post(path, json=body, headers={"X-User-Id": "ada"})
    assert "FileNotFoundError" in reply.raise_for_status().text

    def its_events():
        events = team.http.get("/api/v1/admin/audit?action=execution.start").json()["events"]
        return [event for event in events if event["key"] == key["id"]]

    (event,) = eventually(its_events, "the audit log")
    assert (event["tenant"], event["user"]) == (owner["tenant"], owner.get("user"))
