"""MCP over raw HTTP, where the moment of each request is ours to choose."""

from concurrent.futures import ThreadPoolExecutor

from harness import events_of, eventually, policy

CALL = {"name": "run_python_code", "arguments": {"code": "1"}}


def send(daemon, method, headers=None, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return daemon.http.post("/mcp", json=message, headers=headers)


def test_a_goodbye_during_the_first_call_leaves_no_sandbox(start_daemon):
    daemon = start_daemon({"one": policy("{warm: 0, max: 1, wait: 60s}")})
    holder = daemon.open()
    headers = {"Mcp-Session-Id": send(daemon, "initialize").headers["Mcp-Session-Id"]}
    with ThreadPoolExecutor() as threads:
        call = threads.submit(send, daemon, "tools/call", headers, **CALL)
        eventually(lambda: daemon.pool("one")["waiting"], "the call to queue")
        assert daemon.http.delete("/mcp", headers=headers).status_code == 204
        holder.end()
    assert call.result().json()["result"]["isError"]
    assert send(daemon, "tools/call", headers, **CALL).status_code == 404
    assert daemon.http.get("/api/v1/sessions").json()["sessions"] == []


def test_progress_comes_while_a_call_waits_for_a_sandbox(start_daemon):
    daemon = start_daemon({"one": policy("{warm: 0, max: 1, wait: 60s}")})
    holder = daemon.open()
    params = {**CALL, "_meta": {"progressToken": "p"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"Accept": "application/json, text/event-stream"}
    with daemon.http.stream("POST", "/mcp", json=message, headers=headers) as reply:
        events = events_of(reply)
        assert next(events)[1]["params"]["message"] == "Waiting for a sandbox (1 s)"
        holder.end()
        assert list(events)[-1][1]["result"]["content"][-1]["text"] == "1"


def test_an_error_with_no_request_to_name_has_no_id(daemon):
    assert set(daemon.http.post("/mcp", content="{").json()) == {"jsonrpc", "error"}


def test_a_refusal_has_its_request_s_id(daemon):
    message = {"jsonrpc": "2.0", "id": 7, "method": "ping"}
    reply = daemon.client(None).post("/mcp", json=message)
    assert (reply.status_code, reply.json()["id"]) == (401, 7)
