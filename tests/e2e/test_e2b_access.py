"""One tenant's key, token or signature opens nothing of another's, on any route."""

import re

import pytest
from e2b import AuthenticationException, Sandbox
from e2b_fixtures import access_headers, point_at
from harness import ROOT, policy

TABLE = (ROOT / "manager/api/e2b/routes.c").read_text()
ROUTES = re.findall(r'\{"([A-Z]+)", "([^"]+)", (\w+), ACCESS_(\w+)', TABLE)


def test_every_route_keeps_strangers_out(start_daemon, monkeypatch):
    tenants = "".join(f"{name}: {{policies: [plain]}}\n" for name in ("red", "blue"))
    daemon = start_daemon({"plain": policy(), "tenants": tenants})
    point_at(monkeypatch, daemon)
    red, fired, blue = (daemon.new_key(tenant) for tenant in ("red", "red", "blue"))
    victim = Sandbox.create(api_key=fired["key"])
    victim.files.write("secret", "red's")
    current = Sandbox.connect(victim.sandbox_id, api_key=red["key"])
    stranger = Sandbox.create(api_key=blue["key"])
    anyone = daemon.client(None)
    assert anyone.get(victim.download_url("secret")).text == "red's"
    daemon.http.delete(f"/api/v1/admin/keys/{fired['id']}").raise_for_status()

    def token(value, header="X-Access-Token"):
        return {"E2b-Sandbox-Id": victim.sandbox_id, header: value}

    proof = stranger._envd_access_token.partition(".")[2]
    unknown = [
        {},
        {"X-API-Key": fired["key"]},
        access_headers(victim),
        token(""),
        token(stranger._envd_access_token),
        token(stranger._envd_access_token, "E2B-Traffic-Access-Token"),
        token(f"{red['id']}.{proof}"),
    ]
    assert len(ROUTES) == TABLE.count("ACCESS_") > 40
    for method, pattern, handler, access in ROUTES:
        path = re.sub(r"\{\w+\.*\}", "", pattern.replace("{id}", victim.sandbox_id))
        path = path.replace("/contexts/", "/contexts/default") + "?path=secret"

        def status(headers, method=method, path=path):
            return anyone.request(method, path, headers=headers, json={}).status_code

        assert [status(headers) for headers in unknown] == [401] * len(unknown), pattern
        if access == "TOKEN":
            assert status(token(blue["key"], "X-API-Key")) == 401, pattern
        else:
            assert status(access_headers(current)) == 401, pattern
        if "{id}" in pattern:
            expected = 400 if handler.startswith("no_") else 404
            assert status({"X-API-Key": blue["key"]}) == expected, pattern

    listed = Sandbox.list(api_key=blue["key"]).next_items()
    assert [info.sandbox_id for info in listed] == [stranger.sandbox_id]
    assert anyone.get(victim.download_url("secret")).status_code == 401
    as_victim = {"E2b-Sandbox-Id": victim.sandbox_id}
    assert anyone.get(stranger.download_url("secret"), headers=as_victim).status_code == 404
    for call in (lambda: victim.commands.run("id"), victim.get_info):
        with pytest.raises(AuthenticationException):
            call()
    assert anyone.get(current.download_url("secret")).text == "red's"


def test_a_signature_that_no_sandbox_could_have_made_is_refused_unsearched(daemon):
    def refused(**query):
        reply = daemon.client(None).get("/files", params=query)
        assert reply.status_code == 401
        return reply.json()["message"]

    well_formed = "v1_" + "A" * 43
    assert "so long a path" in refused(signature=well_formed, path="x" * 30000)
    assert "damaged" in refused(signature="x", path="a")
    assert "expired" in refused(signature=well_formed, path="a", signature_expiration="9" * 30000)
    assert "no running sandbox" in refused(signature=well_formed, path="a")


def test_what_an_old_sdk_asks_for_in_vain_is_named(daemon):
    body = {"templateID": "small", "allow_internet_access": True}
    reply = daemon.http.post("/sandboxes", json=body)
    daemon.http.delete(f"/sandboxes/{reply.json()['sandboxID']}").raise_for_status()
    assert reply.headers["Paddock-Ignored"] == "allow_internet_access"
    assert reply.json()["allowInternetAccess"] is False


def test_several_files_are_not_written_over_one_path(e2b_daemon):
    with Sandbox.create("small") as sandbox:
        files = [("file", (name, b"1")) for name in ("a", "b")]
        reply = e2b_daemon.client(None).post(sandbox.upload_url("one"), files=files)
        assert reply.status_code == 400 and "names one file" in reply.text
