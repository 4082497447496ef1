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
