"""pip against an index, and what a kernel says and knows of the policy's network."""

import json

import index
import pytest
from harness import Daemon, policy
from lasting import KEEP, sleep
from world import ADDRESS, TRUST, reaching

LEDGER = "class Book:\n    def __init__(self, total):\n        self.total = total\n"
WHEELS = {
    **index.wheel("ledger", "1.0", LEDGER),
    **index.wheel("ledger", "2.0", LEDGER),
    **index.wheel("report", needs="ledger"),
    **index.wheel("tabulate", "99.0"),
    **index.wheel("numpy", "99.0"),
    **index.wheel("IPython", "99.0", "raise SystemExit(1)"),
    **index.downloaded("rpds_py-*"),
}
SECURE = "https://mirror.example.com/simple"
NAMES = "sorted(n for n in os.environ if re.search('(?i)proxy|PADDOCK_(SERV|NET)|PIP_(IN|TR)', n))"


def installing(*allow, services=None, **python):
    return reaching(*allow, services=services, python=json.dumps(python), storage=KEEP)


@pytest.fixture(scope="module")
def mirrors(world):
    address = "127.0.1.7"
    for name in ("mirror.example.com", "plain.example.com"):
        world.dns.addresses[name] = [address]
    world.dns.addresses["pypi.org"] = ["127.0.1.8"]
    world.site(index.pages(WHEELS), tls="pypi.org", address="127.0.1.8", port=443)
    return {
        "https": world.site(index.pages(WHEELS), "mirror.example.com", address, port=443),
        "http": world.site(index.pages(WHEELS), address=address, port=80),
        "private": world.site(index.pages(WHEELS, "/team"), tls="private.example.com"),
    }


@pytest.fixture(scope="module")
def daemon(world, mirrors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    (folder / "headers").write_text("Authorization: Bearer mirror-secret\n")
    (folder / "headers").chmod(0o600)
    house = folder / "wheelhouse"
    house.mkdir()
    for name, contents in index.wheel("inhouse", needs="ledger").items():
        (house / name).write_bytes(contents)
    private = f"https://private.example.com:{mirrors['private'].port}/team"
    service = {"url": private, "headers_file": str(folder / "headers")}
    policies = {
        "https": installing("mirror.example.com", index=SECURE, preload=["numpy"], standby=True),
        "http": installing("plain.example.com:80", index="http://plain.example.com/simple"),
        "private": installing(services={"mirror": service}, index=f"{private}/simple"),
        "pypi": installing("pypi.org"),
        "both": installing("mirror.example.com", index=SECURE, wheelhouse=str(house)),
        "hosts": installing("plain.example.com:80", wheelhouse=str(house)),
    }
    shared = Daemon(folder, policies, env=world.daemon_env, snapshots=True)
    shared.write_policy("https", policies["https"].replace("warm: 0", "warm: 1"))
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture
def session(world, daemon):
    """Its kernel comes from a snapshot, and has a standby."""
    for _ in range(60):
        daemon.wait_until_warm("https")
        with world.open(daemon, policy="https") as opened:
            if "snapshot" in opened.printed("print(open('/proc/self/maps').read())"):
                yield opened
                return
    pytest.fail("no kernel came from a snapshot")


def restart(session):
    session.http.post(f"{session.url}/contexts/default/restart").raise_for_status()


@pytest.mark.parametrize("name", ["https", "http", "private", "pypi"])
def test_a_package_and_its_dependency_install_and_import_at_once(world, daemon, mirrors, name):
    with world.open(daemon, policy=name) as session:
        assert "`%pip install NAME` adds" in session.run("import report")["error"]["value"]
        reply = session.run("%pip install -q report\nimport report, ledger; ledger.__version__")
        assert (reply["status"], reply["stdout"], reply["stderr"]) == ("ok", "", ""), reply
        assert reply["notices"] == []
        left = "!find ~ /tmp -type f -not -path '*/site-packages/*'"
        assert session.printed(left) == "/home/user/ca.pem", "pip keeps no cache"
        assert "mirror-secret" not in session.printed("!env; pip config list")
    if name == "private":
        sent = {request.headers["Authorization"] for request in mirrors[name].requests}
        assert sent == {"Bearer mirror-secret"}
    assert not any("/pip/" in asked.path for site in mirrors.values() for asked in site.requests)


def test_every_way_to_call_pip(session):
    def command(text):
        return session.http.post(f"{session.url}/commands", json={"command": text}).json()

    ways = [
        lambda: session.run("pip install ledger"),
        lambda: session.run("!pip install ledger"),
        lambda: session.run("!python -m pip install ledger"),
        lambda: session.run("pip install ledger", language="bash"),
        lambda: command("pip3 install ledger"),
    ]
    for install in ways:
        assert "Successfully installed ledger-2.0" in install()["stdout"]
        session.printed("import ledger\n!rm -r ~/.local\nimport sys; del sys.modules['ledger']")


def test_a_compiled_package_outlasts_a_rollback_and_a_sleep_with_its_variables(world, daemon):
    session = world.open(daemon, policy="https", name="books")
    session.printed("%pip install -q ledger rpds-py\nimport ledger, rpds")
    session.printed("book, row = ledger.Book(42), rpds.List([1, 2])")
    assert session.run("import os; os._exit(1)")["variables"] == "rolled_back"
    sleep(session)
    assert session.printed("print(book.total, list(row), type(book) is ledger.Book)") == (
        "42 [1, 2] True"
    )
    session.end()


def test_a_package_of_the_images_can_be_replaced(session):
    reply = session.run("%pip install -qU tabulate\nimport tabulate; print(tabulate.__version__)")
    assert (reply["stdout"], reply["stderr"]) == ("99.0\n", "")
    assert session.printed("!python -c 'import tabulate; print(tabulate.__version__)'") == "99.0"
    session.printed("!pip uninstall -qy tabulate")
    assert "99" not in session.printed("!python -c 'import tabulate; print(tabulate.__version__)'")


@pytest.mark.parametrize("renew", [restart, sleep])
def test_a_preloaded_package_is_replaced_in_the_next_kernel(session, renew):
    version = "import numpy; print(numpy.__version__)"
    old = session.printed(version)
    said = session.run("%pip install -qU numpy")["stderr"]
    assert "Installed numpy 99.0, but this kernel keeps the version" in said
    reply = session.run(f"del numpy\n{version}\ndel numpy")
    assert (reply["stdout"].strip(), reply["stderr"]) == (old, "")
    renew(session)
    assert session.printed(version) == "99.0"


def test_a_package_that_breaks_the_kernel_costs_no_file_and_can_be_removed(session):
    session.printed("%pip install -qU ipython\n!echo kept >note")
    sleep(session)
    assert session.get("note") == b"kept\n"
    assert session.run("pip uninstall -qy ipython", language="bash")["status"] == "ok"
    assert session.printed("print(open('note').read())") == "kept"


def test_upgrading_an_imported_package_says_that_the_old_one_stays(session):
    assert session.run("%pip install -q ledger==1.0\nimport ledger")["stderr"] == ""
    assert "Installed ledger 2.0, but" in session.run("%pip install -qU ledger")["stderr"]


def test_an_editable_install_imports_at_once(session):
    session.put("tool/pyproject.toml", b"[project]\nname = 'tool'\nversion = '1'\n")
    session.put("tool/src/gadget.py", b"SIZE = 3\n")
    code = "%pip install -q --no-build-isolation -e tool\nimport gadget; print(gadget.SIZE)"
    assert session.printed(code) == "3"


def test_a_wheelhouse_and_an_index_serve_one_install(world, daemon):
    with world.open(daemon, policy="both") as session:
        assert "also has: inhouse 1.0" in session.run("import inhouse")["error"]["value"]
        session.printed("%pip install -q inhouse\nimport inhouse, ledger")


def test_installing_does_not_widen_the_allowed_imports(world, daemon):
    daemon.write_policy("few", installing("mirror.example.com", index=SECURE, allowed_imports=[]))
    daemon.http.post("/api/v1/admin/reload").raise_for_status()
    with world.open(daemon, policy="few") as session:
        reply = session.run("%pip install ledger\nimport ledger")
        assert "Successfully installed" in reply["stdout"]
        assert "not allowed here" in reply["error"]["value"]


def test_with_no_index_pip_asks_only_one_that_the_code_names(daemon):
    with daemon.open(policy="hosts") as session:
        reply = session.run("%pip install ledger")
        assert "has no package index" in reply["stderr"] and "only: inhouse 1.0" in reply["stderr"]
        assert reply["notices"] == [] and "Retrying" not in reply["stderr"]
        refused = session.run(f"%pip install -i {SECURE} ledger")
        assert "mirror.example.com:443 was refused" in refused["notices"][0]
        assert refused["stderr"].count("Retrying") <= 2
        own = "--extra-index-url http://plain.example.com/simple --trusted-host plain.example.com"
        session.printed(f"%pip install {own} ledger\nimport ledger")


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import socket; socket.create_connection(('plain.example.com', 80))", "$https_proxy"),
        (f"import socket; socket.create_connection(('{ADDRESS}', 80))", "plain.example.com:80"),
        ("import psycopg; psycopg.connect('host=db.example.com')", "no DNS here"),
        ("import psycopg2; psycopg2.connect('host=db.example.com')", "no DNS here"),
        (
            "import duckdb; duckdb.sql(\"FROM 'http://plain.example.com/a.csv'\")",
            "pd.read_csv(url)",
        ),
    ],
)
def test_an_error_says_what_can_be_reached(daemon, code, advice):
    with daemon.open(policy="hosts") as session:
        said = session.run(code)["error"]["value"]
    assert advice in said and "has no network" not in said


@pytest.mark.parametrize("is_asleep", [False, True])
def test_variables_leave_with_what_the_policy_no_longer_offers(daemon, is_asleep):
    def reload(text):
        daemon.write_policy("changing", text)
        daemon.http.post("/api/v1/admin/reload").raise_for_status()

    def seen():
        python = session.printed(f"import os, re; print(*{NAMES})")
        bash = session.run(f'python -c "import os, re; print(*{NAMES})"', language="bash")
        assert bash["stdout"].strip() == python
        return set(python.split())

    services = {"db": {"address": f"{ADDRESS}:9"}, "cache": {"address": f"{ADDRESS}:10"}}
    reload(installing("mirror.example.com", services=services, index=SECURE))
    with daemon.open(policy="changing", env=TRUST) as session:
        assert {"https_proxy", "PIP_INDEX_URL", "PADDOCK_SERVICE_DB"} < seen()
        session.run("exit", language="bash")  # its variables are kept for the next shell
        closed = policy(limits="{memory: 512MiB, workspace: 256MiB}", storage=KEEP)
        for text, left in [
            (
                installing(services={"db": services["db"]}),
                {"PADDOCK_NETWORK", "PADDOCK_SERVICE_DB"},
            ),
            (closed, set()),
        ]:
            if is_asleep:
                sleep(session)
            reload(text)
            assert seen() == left
        assert "has no network" in session.run("import ledger")["error"]["value"]
