"""What a model is told of its network, through the agent, MCP and the JavaScript tool."""

import asyncio
import json
import re
import subprocess
from types import SimpleNamespace

import databases
import pytest
from harness import ROOT, Daemon, policy
from model_server import cell, repeat_last_result
from release import DaemonOf, released
from test_mcp import over_http, over_stdio
from world import audited, reaching

# The code swallows the error, so only the daemon's notice can tell of it.
REFUSED = """
import contextlib, urllib.request
with contextlib.suppress(OSError):
    urllib.request.urlopen("https://other.example.com/")
"""
NOTICE = r"other\.example\.com:443 was refused.*Allowed hosts.*data\.example\.com"
LOGIN = f"{databases.USER}:{databases.PASSWORD}"


@pytest.fixture(scope="module")
def daemon(world, tmp_path_factory):
    with databases.postgres() as port:
        description = f"Postgres, database {databases.NAME}"
        services = {"warehouse": {"address": f"db.example.com:{port}", "description": description}}
        policies = {
            "small": policy(limits="{memory: 256MiB}"),
            "wheels": policy(python=f"{{wheelhouse: {ROOT / 'examples/data'}}}"),
            "open": reaching(
                "data.example.com",
                "more.example.com",
                services=services,
                python="{index: 'https://data.example.com/simple'}",
                storage="{keep: 1h}",
            ),
        }
        shared = Daemon(tmp_path_factory.mktemp("daemon"), policies)
        try:
            yield shared.start()
        finally:
            shared.close()


def system_prompt(user, policy):
    user.policy = policy
    user.ask([cell("1"), repeat_last_result])
    return user.last_request.system


def test_the_agent_answers_from_postgres(user, daemon):
    def query(seen):
        told = r"service warehouse.* is at (\S+) .*: Postgres, database (\w+)\."
        address, database = re.search(told, seen.system).groups()
        return cell(
            "import pandas, sqlalchemy\n"
            f"engine = sqlalchemy.create_engine('postgresql://{LOGIN}@{address}/{database}')\n"
            "sql = 'SELECT region, sum(amount) FROM sales GROUP BY 1 ORDER BY 2 DESC'\n"
            "print(*pandas.read_sql(sql, engine).iloc[1])\n"
            "engine.dispose()"
        )

    user.policy = "open"
    done = user.ask([query, repeat_last_result], "--json", question="Which region came second?")
    report = json.loads(done.stdout)
    assert report["answer"] == "north 200"
    assert "db.example.com" not in json.dumps(user.last_request.body)
    [connection] = audited(daemon, SimpleNamespace(id=report["session"]))
    assert (connection["service"], connection["result"]) == ("warehouse", "ok")


def test_the_agent_s_model_is_told_the_truth(user):
    assert "- It has no network, 256 MiB" in system_prompt(user, "small")
    assert "only the wheels that are in /opt/wheelhouse" in system_prompt(user, "wheels")
    told = system_prompt(user, "open")
    assert "no network" not in told and "data.example.com, more.example.com" in told
    assert "can add packages from https://data.example.com/simple" in told
    assert re.search(NOTICE, user.ask([cell(REFUSED), repeat_last_result]).stdout)


@pytest.mark.parametrize("era", ["legacy", "auto"])
@pytest.mark.parametrize("over", ["http", "stdio"])
def test_mcp_describes_the_sandbox_that_it_will_use(daemon, over, era):
    def connect(option, value):
        if over == "http":
            return over_http(daemon, era, query=f"?{option}={value}")
        return over_stdio(daemon, era, f"--{option}", value)

    async def told(tools):
        listed = (await tools.client.list_tools()).tools
        hinted = [t.name for t in listed if t.annotations and t.annotations.open_world_hint]
        return [tools.client.instructions, listed[0].description], hinted

    async def main():
        async with connect("policy", "small") as tools:
            texts, hinted = await told(tools)
            assert all("sandbox with no network. " in text for text in texts) and not hinted
        async with connect("policy", "open") as tools:
            texts, hinted = await told(tools)
            assert all("service warehouse" in t and "no network" not in t for t in texts)
            assert hinted == ["run_python_code", "run_javascript_code"]
            assert re.search(NOTICE, await tools.run(REFUSED))
        with daemon.open(policy="open", name="narrow", network={"allow": ["more.example.com"]}):
            async with connect("session", "narrow") as tools:
                texts, _ = await told(tools)
                assert all("more.example" in t and "data.example" not in t for t in texts)

    asyncio.run(main())


def javascript(daemon, body):
    script = f"""
        const {{ codeExecution }} = require({json.dumps(str(ROOT / "clients/js"))});
        const code = {json.dumps(REFUSED)};
        (async () => {{ {body} }})().then((value) => console.log(JSON.stringify(value)));
    """
    return json.loads(subprocess.check_output(["node", "-e", script], env=daemon.env, timeout=120))


@pytest.mark.parametrize("session", ["false", "true", "'named'"])
def test_the_javascript_tool_narrows_and_describes(daemon, session):
    options = f"policy: 'open', session: {session}, network: {{allow: ['data.example.com']}}"
    description, prepared, before, first, second = javascript(
        daemon,
        f"""
        const options = {{{options}}};
        const [tool, late] = [await codeExecution(options).prepare(), codeExecution(options)];
        const seen = [tool.description, await tool.execute({{ code }}), late.description];
        seen.push(await late.execute({{ code: "1" }}), await late.execute({{ code: "1" }}));
        await Promise.all([tool.close(), late.close()]);
        return seen;
        """,
    )
    for text in (description, first["output"]):
        assert "data.example.com" in text and "warehouse" in text and "more.example" not in text
    assert "no network" not in description + before and second["output"] == "1"
    assert re.search(NOTICE, prepared["output"]) and "warehouse" not in prepared["output"]


@pytest.mark.docker
def test_clients_of_the_released_daemon_say_that_there_is_no_network(user, tmp_path, request):
    old = DaemonOf(released(), tmp_path / "old", {"small": policy(image=released().image)})
    request.addfinalizer(old.close)
    user.use_daemon(old.start())
    assert "- It has no network, " in system_prompt(user, "small")
    prepare = "return (await codeExecution({ policy: 'small' }).prepare()).description"
    assert "in a sandbox with no network, " in javascript(old, prepare)
    assert "too old" in user.run("run", "--allowed-hosts", "", "-c", "1", status=2).stderr
    with old.open() as session:
        assert "too old" in user.run("sessions", "preview", session.id, "80", status=2).stderr
