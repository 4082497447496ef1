"""Keys, quotas, and what each tenant can see."""

import hashlib
import shutil
import subprocess

import pytest
from harness import ROOT, eventually, policy, refusal

POLICIES = {
    "shared": policy(limits="{memory: 256MiB}"),
    "audited": policy(limits="{memory: 256MiB}", audit="{code: full}"),
    "tenants": """
        version: 1
        red: {policies: [shared, audited]}
        blue: {policies: [shared], limits: {sessions: 2, memory: 400MiB}}
        hasty: {policies: [shared], limits: {requests_per_second: 2}}
        frugal: {policies: [shared], limits: {cpu_per_day: 1s}}
    """,
}


@pytest.fixture
def team(start_daemon):
    return start_daemon(POLICIES)


def client_of(daemon, tenant):
    return daemon.client(daemon.new_key(tenant)["key"])


def test_each_tenant_lists_its_own_and_the_admin_sees_all(team):
    clients = {tenant: client_of(team, tenant) for tenant in ("red", "blue")}
    owners = {team.open(client).id: tenant for tenant, client in clients.items()}

    def listed(client, query=""):
        sessions = client.get(f"/api/v1/sessions{query}").json()["sessions"]
        return {session["id"]: session["tenant"] for session in sessions}

    assert listed(team.http) == owners
    assert list(listed(clients["red"]).values()) == ["red"]
    assert listed(clients["red"], "?tenant=blue") == {}
    forbidden = clients["blue"].post("/api/v1/sessions", json={"policy": "audited"})
    assert 'choose among ["shared"]' in refusal(forbidden, 400)


def test_keys_are_hashed_expire_and_outlast_a_restart(team):
    lasting, brief = team.new_key("red", name="ci"), team.new_key("red", expires_in_s=1)
    revoked = team.new_key("blue")
    team.http.delete(f"/api/v1/admin/keys/{revoked['id']}")
    team.kill()
    stored = b"".join(path.read_bytes() for path in team.state.iterdir())
    assert lasting["id"].encode() in stored and lasting["key"][4:].encode() not in stored
    team.start()

    def whoami(key):
        return team.client(key).get("/api/v1/whoami")

    identity = {"tenant": "red", "user": None, "admin": False}
    assert whoami("e2b_" + lasting["key"][4:]).json().items() >= identity.items()
    assert "revoked" in refusal(whoami(revoked["key"]), 401)
    eventually(lambda: "expired" in whoami(brief["key"]).text, "the key to expire")
    assert all("key" not in key for key in team.http.get("/api/v1/admin/keys").json()["keys"])
    unknown = team.http.post("/api/v1/admin/keys", json={"tenant": "admin"})
    assert "tenants.yaml" in refusal(unknown, 400)


def test_session_and_memory_quotas(team):
    blue = client_of(team, "blue")
    first = team.open(blue)
    assert "limits.memory" in refusal(blue.post("/api/v1/sessions"), 429)
    team.open(blue, memory_mb=72)
    assert "limits.sessions" in refusal(blue.post("/api/v1/sessions", json={"memory_mb": 72}), 429)
    first.end()
    team.open(blue)


def test_the_request_rate_binds_only_its_own_tenant(team):
    hasty, red = client_of(team, "hasty"), client_of(team, "red")
    replies = [hasty.get("/api/v1/whoami") for _ in range(30)]
    refused = [reply for reply in replies if reply.status_code != 200]
    assert replies[0].status_code == 200
    assert "limits.requests_per_second" in refusal(refused[0], 429)
    assert all(red.get("/api/v1/whoami").status_code == 200 for _ in range(30))


def test_cpu_time_is_charged_and_the_quota_outlasts_a_restart(team):
    frugal = client_of(team, "frugal")
    session = team.open(frugal)
    session.printed(
        "import time; end = time.process_time() + 1.2\nwhile time.process_time() < end: 0"
    )
    assert "limits.cpu_per_day" in refusal(session.submit("1"), 429)
    team.stop()
    team.start()
    assert "00:00 UTC" in refusal(frugal.post("/api/v1/sessions"), 429)
    (usage,) = team.http.get("/api/v1/admin/usage?tenant=frugal").json()["usage"]
    assert usage["cpu_ms"] >= 1200 and (usage["sessions"], usage["executions"]) == (1, 1)


def test_the_audit_log_says_who_did_what_and_holds_no_secret(team):
    key = team.new_key("red")
    red = team.client(key["key"])
    with team.open(red, env={"PASSWORD": "hunter2"}) as hashed:
        hashed.put("a.csv", b"123")
        hashed.run("1/0  # private")
    with team.open(red, policy="audited") as full:
        full.run("print('in full')")

    def events(query):
        return team.http.get(f"/api/v1/admin/audit?{query}").json()["events"]

    trail = events(f"session={hashed.id}")
    assert [(event["action"], event["result"]) for event in trail] == [
        ("session.create", "ok"),
        ("file.write", "ok"),
        ("execution.start", "ok"),
        ("execution.end", "error"),
        ("session.end", "deleted"),
    ]
    assert {(e["tenant"], e["key"], e["policy"]) for e in trail} == {("red", key["id"], "shared")}
    assert trail[2]["detail"]["code_sha256"] == hashlib.sha256(b"1/0  # private").hexdigest()
    assert events("action=execution.start&limit=1")[0]["detail"]["code"] == "print('in full')"
    assert events(f"after={trail[1]['id']}&limit=1") == [trail[2]]
    assert events("since=2999-01-01") == []
    assert team.http.get("/api/v1/admin/usage?by=day").json()["usage"][0]["uploaded_bytes"] == 3

    team.stop()
    kept = (team.state / "paddock.db").read_bytes().decode(errors="replace") + team.log
    assert not any(
        secret in kept for secret in ("hunter2", "private", key["key"][4:], team.key[4:])
    )


def test_old_audit_events_are_dropped(start_daemon):
    daemon = start_daemon({"cold": policy()}, args=["--audit-retention", "2s"])
    daemon.new_key("default")
    assert daemon.http.get("/api/v1/admin/audit").json()["events"]
    eventually(lambda: not daemon.http.get("/api/v1/admin/audit").json()["events"], "pruning")


def test_promtool_accepts_the_metrics(team):
    team.open(policy="shared").run("1/0")
    metrics = team.http.get("/metrics").text
    promtool = shutil.which("promtool") or ROOT / "build/tools/promtool"
    checked = subprocess.run(
        [promtool, "check", "metrics"], input=metrics, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stderr
    for line in (
        'paddock_pool_leased{policy="shared"} 1',
        'paddock_leases_total{policy="shared",start="cold"} 1',
        'paddock_executions_total{policy="shared",status="error"} 1',
        'paddock_lease_wait_seconds_count{policy="shared"} 1',
    ):
        assert line in metrics.splitlines()
