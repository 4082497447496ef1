"""/mcp and `agentctl mcp`, with the official client in both eras of the protocol."""

import asyncio
import base64
import json
import re
import subprocess
from contextlib import asynccontextmanager, nullcontext

import httpx2
import pytest
from harness import BIN, Session, events_of, eventually, policy
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

STATELESS = "2026-07-28"
ERAS = pytest.mark.parametrize("era", ["legacy", "auto"])
CHART = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.savefig('c.png'); plt.show()"
ENDLESS = "import time\nkept = 7\nopen('begun', 'w').close()\ntime.sleep(250)"


class Tools:
    """Calls tools as a model would, passing on the sandbox that a result has named."""

    def __init__(self, client):
        self.client, self.handle = client, {}

    async def call(self, name, **arguments):
        result = await self.client.call_tool(name, {**self.handle, **arguments})
        if named := re.match(r"Started sandbox (\w+)", getattr(result.content[0], "text", "")):
            self.handle = {"sandbox": named[1]}
            del result.content[0]
        return result

    async def text(self, name, fails=False, **arguments):
        result = await self.call(name, **arguments)
        assert result.is_error == fails, result
        return "\n".join(block.text for block in result.content)

    async def run(self, code, **arguments):
        return await self.text("run_python_code", code=code, **arguments)


@asynccontextmanager
async def over_http(daemon, era, key=None, query=""):
    headers = {"Authorization": f"Bearer {key or daemon.key}"}
    async with httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http:
        transport = streamable_http_client(f"{daemon.url}/mcp{query}", http_client=http)
        async with Client(transport, mode=era) as client:
            yield Tools(client)


@asynccontextmanager
async def over_stdio(daemon, era, *options):
    arguments = ["mcp", *map(str, options)]
    server = StdioServerParameters(command=str(BIN / "agentctl"), args=arguments, env=daemon.env)
    async with Client(server, mode=era) as client:
        yield Tools(client)


def live_sessions(daemon):
    return daemon.http.get("/api/v1/sessions").json()["sessions"]


@ERAS
@pytest.mark.parametrize("connect", [over_http, over_stdio])
def test_every_tool(daemon, connect, era):
    async def main():
        async with connect(daemon, era) as tools:
            assert (tools.client.protocol_version == STATELESS) == (era == "auto")
            listed = (await tools.client.list_tools()).tools
            has_handles = connect is over_http and era == "auto"
            assert {"sandbox" in t.input_schema["properties"] for t in listed} == {has_handles}
            assert "upload_file" not in [tool.name for tool in listed]

            await tools.text("write_file", path="d/a.csv", content="é;n\nx;1,5\ny;2,5\n")
            assert await tools.text("read_file", path="d/a.csv") == "é;n\nx;1,5\ny;2,5\n"
            assert await tools.text("list_files", path="d") == "/home/user/d/a.csv\t17 B"
            assert await tools.run("x = 41; print('a'); x + 1") == "a\n42"
            assert "ZeroDivisionError" in await tools.run("x / 0", fails=True)
            assert "the workspace" in await tools.text("read_file", True, path="/etc/passwd")
            assert 'give the argument "code"' in await tools.text("run_python_code", True)
            with pytest.raises(MCPError, match="no tool"):
                await tools.call("missing")

            async def javascript(code, **options):
                return await tools.text("run_javascript_code", code=code, **options)

            await javascript("const x = await require('fs/promises').readFile('d/a.csv')")
            assert "TypeError" in await javascript("x.y.z", fails=True)
            assert await javascript("console.log('a'); x.length") == "a\n17"

            await tools.text("restart_python")
            assert "NameError" in await tools.run("x", fails=True)
            assert await tools.text("end_sandbox")

    asyncio.run(main())


def test_any_file_and_any_one_table_can_be_described(daemon):
    write = """import json
tables = {f"t{n}": [{f"c{n}_{c}": c for c in range(99)}] for n in range(50)}
open("/tmp/a.json", "w").write(json.dumps(tables))"""

    async def main():
        async with over_http(daemon, "legacy") as tools:
            await tools.run(write)
            whole = await tools.text("describe_file", path="/tmp/a.json")
            assert "'t25': 1 row" in whole and "left out" in whole and "c25_98" not in whole
            one = await tools.text("describe_file", path="/tmp/a.json", table="t25")
            assert "c25_98" in one and "c24_" not in one
            absent = await tools.text("describe_file", True, path="/tmp/a.json", table="x")
            assert 'no table "x"' in absent

    asyncio.run(main())


def test_charts_descriptions_and_limits(daemon):
    async def main():
        async with over_http(daemon, "legacy") as tools:
            text, image = (await tools.call("run_python_code", code=CHART)).content
            assert "[wrote] /home/user/c.png" in text.text and image.mime_type == "image/png"
            assert base64.b64decode(image.data).startswith(b"\x89PNG")
            assert (await tools.call("read_file", path="c.png")).content[0].type == "image"

            await tools.text("write_file", path="b", content="AP8=", base64=True)
            assert (await tools.call("read_file", path="b")).content[0].resource.blob == "AP8="
            await tools.text("write_file", path="a.csv", content="k;n\nx;1,5\ny;2,5\n")
            assert "pd.read_csv" in await tools.text("describe_file", path="a.csv")

            flood = await tools.run(
                "print('é' * 400_000, 'END'); open('t', 'w').write('x' * 10**6);"
            )
            assert len(flood) < 20_000 and "left out" in flood and "\ufffd" not in flood
            assert "describe_file" in await tools.text("read_file", True, path="t")
            assert "timed out" in await tools.run(ENDLESS, fails=True, timeout_s=1)

    asyncio.run(main())


@ERAS
@pytest.mark.parametrize("connect", [over_http, over_stdio])
def test_cancelling_stops_the_cell(daemon, connect, era):
    async def main():
        async with connect(daemon, era) as tools:
            await tools.run("")
            session = Session(daemon.http, live_sessions(daemon)[0])
            running = asyncio.create_task(tools.run(ENDLESS))
            await asyncio.to_thread(eventually, lambda: has_begun(session))
            assert (await tools.client.list_tools()).tools
            running.cancel()
            assert await tools.run("kept") == "7"
            await tools.text("end_sandbox")

    asyncio.run(main())


def has_begun(session):
    return session.http.get(session.file_url("begun")).is_success


def test_a_restart_loses_nothing_and_an_ended_sandbox_is_explained(start_daemon, tmp_path):
    daemon = start_daemon({"plain": policy()})
    (tmp_path / "in.txt").write_text("mine")

    async def main():
        async with (
            over_http(daemon, "legacy") as old,
            over_http(daemon, "auto") as new,
            over_stdio(daemon, "auto", "--data", tmp_path) as local,
        ):
            await asyncio.gather(old.run("x = 0"), old.run("y = 0"), new.run("x = 1"))
            await local.text("upload_file", local_file_name="in.txt")
            assert len(live_sessions(daemon)) == 3
            session = Session(daemon.http, live_sessions(daemon)[0])
            waits = (
                "open('begun', 'a').write('.')\nimport time; time.sleep(1); open('begun').read()"
            )
            running = asyncio.create_task(local.run(waits))
            await asyncio.to_thread(eventually, lambda: has_begun(session))
            daemon.kill()
            await asyncio.to_thread(daemon.start)
            assert [await old.run("x + y"), await new.run("x")] == ["0", "1"]
            assert (await running).startswith("'.'")

            for described in live_sessions(daemon):
                Session(daemon.http, described).end()
            assert "earlier sandbox ended because it was deleted" in await old.run("1")
            assert await old.run("2") == "2"
            assert "with no `sandbox`" in await new.run("x", fails=True)
            told = await local.run("open('data/in.txt').read()")
            assert "variables and imports are gone" in told and told.endswith("'mine'")
        assert live_sessions(daemon) == []

    asyncio.run(main())


def test_the_user_s_own_files(daemon, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    data.mkdir()
    (data / "sales.csv").write_text("region,total\nNorth,3\nSouth,4\n")
    (tmp_path / "secret").write_text("no")
    (data / "link").symlink_to(tmp_path / "secret")

    async def main():
        async with over_stdio(daemon, "legacy", "--data", data, "--out", out) as tools:
            names = {tool.name for tool in (await tools.client.list_tools()).tools}
            assert {"glob_search", "grep_search", "upload_file", "download_file"} < names
            assert await tools.text("glob_search", pattern="*") == "/sales.csv"
            assert "pd.read_csv" in await tools.text("upload_file", local_file_name="sales.csv")
            for name in ("../secret", "link"):
                await tools.text("upload_file", True, local_file_name=name)
            for path in ("data/sales.csv", "/mnt/data/data/sales.csv"):
                await tools.text("download_file", path=path)

    asyncio.run(main())
    assert sorted(path.name for path in out.iterdir()) == ["sales-2.csv", "sales.csv"]
    assert (out / "sales.csv").read_text() == (data / "sales.csv").read_text()


def message(method, id=0, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def cell(code, **arguments):
    return message("tools/call", name="run_python_code", arguments={"code": code, **arguments})


def test_the_relay_answers_during_a_call_and_frees_its_sandbox(daemon):
    before = {session["id"] for session in live_sessions(daemon)}
    command = [BIN / "agentctl", "mcp", "--policy", "small"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=daemon.env, **pipes) as relay:
        print(json.dumps(cell(ENDLESS)), file=relay.stdin, flush=True)
        (held,) = eventually(lambda: [s for s in live_sessions(daemon) if s["id"] not in before])
        session = Session(daemon.http, held)
        eventually(lambda: has_begun(session))
        printed, _ = relay.communicate(f"{{oops\n[]\n{json.dumps(message('ping', 'p'))}\n")
    unparsed, invalid, pong = map(json.loads, printed.splitlines())
    assert (unparsed["error"]["code"], invalid["error"]["code"]) == (-32700, -32600)
    assert pong == {"jsonrpc": "2.0", "id": "p", "result": {}}
    assert (relay.returncode, held["policy"], session.describe()["state"]) == (0, "small", "ended")


def test_keys_tenants_and_origins(start_daemon, agentctl):
    tenants = "".join(f"{name}: {{policies: [plain]}}\n" for name in ("red", "blue"))
    daemon = start_daemon({"plain": policy(), "tenants": tenants})
    keys = [daemon.new_key(tenant) for tenant in ("red", "blue")]
    red, blue = (daemon.client(key["key"]) for key in keys)
    hello = message("initialize", protocolVersion="2025-06-18")
    own = {"Mcp-Session-Id": red.post("/mcp", json=hello).headers["Mcp-Session-Id"]}
    assert not red.post("/mcp", json=cell("1"), headers=own).json()["result"]["isError"]
    (held,) = live_sessions(daemon)

    assert daemon.client(None).post("/mcp", json=cell("1"), headers=own).status_code == 401
    assert blue.post("/mcp", json=cell("1"), headers=own).status_code == 404
    assert blue.delete("/mcp", headers=own).status_code == 404
    for origin, status in [
        ("http://localhost:6274", 200),
        ("http://localhost.example.invalid", 403),
        ("http://localhost:1@example.invalid", 403),
        ("null", 403),
    ]:
        assert red.post("/mcp", json=hello, headers={"Origin": origin}).status_code == status

    async def main():
        async with over_http(daemon, "auto", keys[1]["key"]) as tools:
            assert "there is no session" in await tools.run("1", fails=True, sandbox=held["id"])
            daemon.http.delete(f"/api/v1/admin/keys/{keys[1]['id']}").raise_for_status()
            with pytest.raises(MCPError, match="key"):
                await tools.run("1")

    asyncio.run(main())
    for key in (keys[1]["key"], "pdk_" + "0" * 40):
        refused = agentctl(
            "mcp", env={**daemon.env, "PADDOCK_API_KEY": key}, input=json.dumps(hello)
        )
        assert "does not accept the key" in json.loads(refused.stdout)["error"]["message"]

    assert red.delete("/mcp", headers=own).status_code == 204
    assert red.post("/mcp", json=cell("1"), headers=own).status_code == 404
    assert live_sessions(daemon) == []


def stateless(method, version=STATELESS, **meta):
    fields = {"protocolVersion": version, "clientCapabilities": {}, **meta}
    named = {f"io.modelcontextprotocol/{name}": value for name, value in fields.items()}
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": method}
    return {"json": message(method, _meta=named), "headers": headers}


@pytest.mark.parametrize(
    ("sent", "status", "code"),
    [
        ({"content": "{"}, 400, -32700),
        ({"json": [message("ping")]}, 400, -32600),
        ({"json": {"id": 1, "method": "ping"}}, 400, -32600),
        ({"json": message("resources/list")}, 200, -32601),
        ({"json": message("ping"), "headers": {"MCP-Protocol-Version": "1999"}}, 400, -32022),
        (stateless("ping"), 404, -32601),
        (stateless("tools/list", "2099-01-01"), 400, -32022),
        (stateless("tools/list", clientCapabilities=None), 400, -32602),
        (stateless("tools/call"), 400, -32020),
        ({**stateless("tools/list"), "headers": {}}, 400, -32020),
    ],
)
def test_protocol_errors(daemon, sent, status, code):
    response = daemon.http.post("/mcp", **sent)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


def test_versions_notifications_and_get(daemon):
    for asked, given in [("2024-11-05", "2024-11-05"), ("1999", "2025-11-25")]:
        reply = daemon.http.post("/mcp", json=message("initialize", protocolVersion=asked)).json()
        assert (reply["id"], reply["result"]["protocolVersion"]) == (0, given)
    told = daemon.http.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (told.status_code, told.content) == (202, b"")
    assert daemon.http.get("/mcp").status_code == 405


@ERAS
def test_a_named_session_outlasts_goodbyes_and_end_sandbox(daemon, era):
    query = f"?session=notes-{era}"

    def named():
        return [found for found in live_sessions(daemon) if found["name"] == f"notes-{era}"]

    async def main():
        async with over_http(daemon, era, query=query) as tools:
            listed = (await tools.client.list_tools()).tools
            assert not any("sandbox" in tool.input_schema["properties"] for tool in listed)
            await tools.run("x = 41; lazy = (n for n in [])")
        async with over_http(daemon, era, query=query) as tools:
            assert await tools.run("x + 1") == "42"
            assert "are kept" in await tools.text("end_sandbox")
            eventually(lambda: named()[0]["state"] == "asleep", "it to sleep")
            said = await tools.run("x + 1")
            assert "42" in said
            assert "define them again: lazy" in said
        async with over_http(daemon, era, query="?session=x&policy=compute") as tools:
            assert "storage.keep" in await tools.run("1", fails=True)

    asyncio.run(main())
    Session(daemon.http, *named()).end()


def test_a_cell_s_text_says_what_became_of_the_variables(daemon):
    async def main():
        async with over_http(daemon, "auto") as tools:
            await tools.run("x = 1")
            said = await tools.run("x = 2; import os; os._exit(1)", fails=True)
            assert "Variables are as they were before this cell" in said
            await tools.text("run_javascript_code", code="let y = 1")
            daemon.http.post(f"/api/v1/sessions/{tools.handle['sandbox']}/sleep").raise_for_status()
            said = await tools.run("print('x' * 10**5, file=__import__('sys').stderr); x")
            assert "JavaScript context's variables were not carried" in said
            await tools.text("end_sandbox")

    asyncio.run(main())


@ERAS
@pytest.mark.parametrize("connect", [over_http, over_stdio])
def test_progress_comes_until_the_result(daemon, connect, era):
    """The cell ends only once three notifications have come."""
    waits = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\n'gone'"
    told = []

    async def main():
        async with connect(daemon, era) as tools:
            await tools.run("")
            session = Session(daemon.http, live_sessions(daemon)[0])

            async def note(progress, total, message):
                told.append((progress, message))
                if len(told) == 3:
                    session.put("go", b"")

            arguments = {**tools.handle, "code": waits, "timeout_s": 30}
            done = await tools.client.call_tool(
                "run_python_code", arguments, progress_callback=note
            )
            assert done.content[0].text.startswith("'gone'")
            assert told[:3] == [(n, f"Running ({n} s)") for n in (1, 2, 3)]

            told.clear()
            arguments = {**tools.handle, "code": ENDLESS}
            call = tools.client.call_tool("run_python_code", arguments, progress_callback=note)
            running = asyncio.create_task(call)
            await asyncio.to_thread(eventually, lambda: told and has_begun(session))
            running.cancel()
            assert await tools.run("kept") == "7"
            await tools.text("end_sandbox")

    asyncio.run(main())


def test_only_a_request_that_asks_for_progress_gets_a_stream(daemon, small):
    def reply(accept, **meta):
        sent = cell("import time; time.sleep(1.2)", sandbox=small.id)
        sent["params"]["_meta"] = meta
        return daemon.http.post("/mcp", json=sent, headers={"Accept": accept})

    both = "application/json, text/event-stream"
    assert reply(both).json() == reply("application/json", progressToken=0).json()
    *progress, (_, last) = events_of(reply(both, progressToken=0))
    assert progress[0][1]["params"]["progressToken"] == 0 and not last["result"]["isError"]


@pytest.mark.parametrize("way", ["http", "stdio"])
@ERAS
def test_pydantic_ai_keeps_its_state_and_outlives_failures(daemon, way, era):
    """With no session's name. Over HTTP its model passes the handle, or it holds the connection."""
    from fastmcp import Client as FastClient
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.function import FunctionModel

    def calls(name, **arguments):
        return [(name, arguments)] * 2

    script = [
        *calls("run_python_code", code="x = 41; 1 / 0"),
        None,
        *calls("read_file", path="missing"),
        ("run_python_code", {"code": "x + 1"}),
        None,
        ("end_sandbox", {}),
        None,
    ]

    def model(messages, _):
        named = re.search(r"Started sandbox (\w+)", str(messages))
        if not (step := script.pop(0)):
            return ModelResponse([TextPart(str(messages[-1].parts[0].content))])
        handle = {"sandbox": named[1]} if named else {}
        return ModelResponse([ToolCallPart(step[0], {**step[1], **handle})])

    async def main():
        if way == "http":
            client = FastClient(f"{daemon.url}/mcp", auth=daemon.key, mode=era)
        else:
            client = FastClient(
                StdioTransport(str(BIN / "agentctl"), ["mcp"], daemon.env), mode=era
            )
        agent, history, answers = Agent(FunctionModel(model), toolsets=[MCPToolset(client)]), [], []
        async with agent if (way, era) == ("http", "legacy") else nullcontext():
            while script:
                result = await agent.run("Go on", message_history=history)
                history = result.all_messages()
                answers.append(result.output)
        await client.close()
        assert "ZeroDivisionError" in answers[0] and answers[1] == "42"

    asyncio.run(main())


def test_the_user_chooses_how_failures_are_told(daemon, small, agentctl):
    def is_error(query, client):
        sent = cell("1 / 0", sandbox=small.id)
        sent["params"]["_meta"] = {"io.modelcontextprotocol/clientInfo": {"name": client}}
        return daemon.http.post(f"/mcp{query}", json=sent).json()["result"]["isError"]

    assert is_error("", "other") and not is_error("?errors=text", "other")
    assert is_error("?errors=flag", "fastmcp") and not is_error("", "fastmcp")
    assert "flag or text" in daemon.http.post("/mcp?errors=no", json=message("ping")).text
    assert "flag or text" in agentctl("mcp", "--errors", "no").stderr

    async def main():
        async with over_stdio(daemon, "legacy", "--errors", "text", "-p", "small") as tools:
            assert "ZeroDivisionError" in await tools.run("1 / 0", fails=False)

    asyncio.run(main())
