"""The Open WebUI door, called as Open WebUI calls it. open_webui_browser.py runs the real one."""

import io
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pytest
from harness import Daemon, Session, eventually, policy
from lasting import KEEP, sleep

POLICIES = {
    "keeping": policy("{warm: 1}", limits="{memory: 1GiB, workspace: 16MiB}", storage=KEEP),
    "forgetful": policy(),
    "tenants": "chat: {policies: [keeping]}\nbrief: {policies: [forgetful]}",
}
HOME = "/home/user"
PNG = b"\x89PNG\r\n\x1a\n"


class Person:
    def __init__(self, team, key=None, name=None):
        self.team, self.name = team, name or str(uuid4())
        self.http = team.client(key or team.front_end)
        self.http.base_url = f"{team.url}/open-webui"
        self.http.headers["X-User-Id"] = self.name

    def call(self, tool, chat="one", **arguments):
        return self.http.post(f"/tools/{tool}", json=arguments, headers={"X-Session-Id": chat})

    def use(self, tool, chat="one", **arguments):
        return answer(self.call(tool, chat, **arguments))

    def python(self, code, chat="one"):
        return self.use("run_python_code", chat, code=code)

    def upload(self, name, data, directory=HOME):
        return self.http.post(
            "/files/upload", params={"directory": directory}, files={"file": (name, data)}
        )

    def get(self, route, **query):
        return self.http.get(f"/files/{route}", params=query)

    def post(self, route, **body):
        return self.http.post(f"/files/{route}", json=body)

    def names(self, directory=HOME):
        entries = answer(self.get("list", directory=directory))["entries"]
        made = [each for each in entries if each["name"][0] != "." and each["name"] != "data"]
        return {entry["name"]: entry["type"] for entry in made}

    def sessions(self):
        found = self.team.http.get("/api/v1/sessions", params={"user": self.name}).json()
        return [Session(self.team.http, each) for each in found["sessions"]]


def answer(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def detail(reply, status):
    assert reply.status_code == status, reply.text
    return reply.json()["detail"]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), POLICIES)
    try:
        daemon.start()
        daemon.front_end = daemon.new_key("chat", asserts_users=True)["key"]
        yield daemon
    finally:
        daemon.close()


@pytest.fixture
def ada(team):
    person = Person(team)
    yield person
    for session in person.sessions():
        session.end()


def test_what_comes_before_a_chat_starts_no_sandbox(team, ada):
    stranger = team.client(None)
    assert answer(stranger.get("/open-webui/api/config"))["features"]["system"] is True
    assert answer(stranger.get("/open-webui/health")) == {"status": "ok"}
    assert team.client("pdk_wrong").get("/open-webui/api/config").status_code == 401
    assert ada.http.get("/api/v1/policies").status_code == 404  # or it is taken for an orchestrator

    assert "display_file" in answer(ada.http.get("/system"))["prompt"]
    assert answer(ada.get("cwd"))["cwd"] == answer(ada.post("cwd", path="/tmp"))["cwd"] == HOME
    assert "no files yet" in detail(ada.get("read", path=f"{HOME}/AGENTS.md"), 404)
    assert ada.sessions() == []


def test_every_listed_tool_answers_with_the_arguments_that_it_declares(ada):
    samples = {"code": "6 * 7", "command": "echo 42", "path": "a.csv", "content": "n\n42\n"}
    ada.use("write_file", path="a.csv", content=samples["content"])
    paths = answer(ada.http.get("/openapi.json"))["paths"]
    assert len(paths) == 8
    for path, methods in paths.items():
        schema = methods["post"]["requestBody"]["content"]["application/json"]["schema"]
        arguments = {name: samples.get(name, 30) for name in schema["properties"]}
        if path.endswith("list_files"):
            arguments["path"] = HOME
        reply = ada.http.post(path, json=arguments)
        assert path == "/tools/" + methods["post"]["operationId"]
        assert "42" in str(answer(reply)) or "a.csv" in reply.text, path
        assert "Paddock-Ignored" not in reply.headers, path
        for name in schema["required"]:
            assert name in detail(ada.http.post(path, json={**arguments, name: None}), 400)


def test_the_key_must_assert_users_and_the_call_must_name_one(team, ada):
    plain = Person(team, team.new_key("chat")["key"])
    assert "--asserts-users" in detail(plain.http.get("/api/config"), 403)
    assert "--asserts-users" in detail(plain.get("list"), 403)

    nobody = Person(team)
    del nobody.http.headers["X-User-Id"]
    assert "prompt" in answer(nobody.http.get("/system"))
    for reply in (nobody.call("run_python_code", code="1"), nobody.get("view", path="a")):
        assert "X-User-Id" in detail(reply, 400)

    ada.upload("mine.txt", b"x")
    own = Person(team, team.new_key("chat", user="solo")["key"], ada.name)
    assert own.names() == {}
    assert own.get("list").headers["Paddock-Ignored"] == "user"

    brief = Person(team, team.new_key("brief", asserts_users=True)["key"])
    assert "storage.keep" in brief.get("list").json()["detail"]


def test_users_share_nothing_and_find_their_work_after_a_sleep_and_a_restart(team, ada):
    bob = Person(team)
    with ThreadPoolExecutor() as pool:  # a page's first calls come together
        list(pool.map(lambda n: answer(ada.upload(f"{n}.csv", b"n\n21\n")), range(4)))
    ada.python("n = int(open('0.csv').read().split()[1])")
    assert bob.names() == {}
    detail(bob.get("view", path=f"{HOME}/0.csv"), 404)
    assert "NameError" in bob.python("n")["output"]

    (session,) = ada.sessions()
    sleep(session)
    team.stop()
    team.start()
    assert ada.python("n * 2") == {"status": "ok", "output": "42"}
    assert len(ada.names()) == 4
    audit = team.http.get("/api/v1/admin/audit", params={"user": ada.name}).json()["events"]
    assert {"file.write", "execution.start"} <= {event["action"] for event in audit}
    bob.sessions()[0].end()


def test_names_that_differ_in_a_latin_1_letter_are_two_users(team, ada):
    for name in ("José", "Josè"):
        sent = {"X-User-Id": name.encode("latin-1")}
        answer(ada.http.get("/files/list", headers=sent))
        ada.name = name
        (session,) = ada.sessions()
        session.end()


def test_each_chat_has_its_own_variables_and_the_one_unused_longest_makes_way(ada):
    ada.python("x = 1; open('shared', 'w').write('file')", "first")
    assert "NameError" in ada.python("x", "second")["output"]
    ada.python("x = 2", "second")
    assert ada.python("x", "first")["output"] == "1"
    sleep(*ada.sessions())

    assert ada.python("open('shared').read()", "third")["output"] == "'file'"
    assert ada.python("x", "first")["output"] == "1"
    evicted = ada.python("x", "second")
    assert "NameError" in evicted["output"] and "are gone" in evicted["notes"][0]


def test_a_busy_chat_is_not_evicted_and_a_client_that_leaves_stops_its_cell(ada):
    code = (
        "import os, time; open('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.1)\n42"
    )
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ada.python, code, "slow")
        eventually(lambda: "began" in ada.names(), "the cell to begin")
        for chat in ("a", "b", "c"):
            ada.python("1", chat)
        ada.upload("go", b"")
        assert waiting.result()["output"].startswith("42")

    with pytest.raises(httpx.ReadTimeout):
        ada.http.post("/tools/run_python_code", json={"code": "while True: pass"}, timeout=3)
    assert answer(ada.http.post("/tools/run_python_code", json={"code": "1"}))["output"] == "1"


def test_a_chart_becomes_a_file_for_the_user_and_a_picture_for_the_model(ada):
    draw = "import matplotlib.pyplot as plt\nfor n in (1, 2): plt.plot([0, n]); plt.show()"
    result = ada.python(draw)
    first, second = result["charts"]
    assert "display_file" in result["notes"][0]
    assert ada.use("display_file", path=first, inline=True) == {"path": first, "exists": True}
    assert ada.use("display_file", path="none.png")["exists"] is False
    assert ada.use("read_file", path=first)["image"].startswith("data:image/png;base64,iVBOR")
    for reply in (ada.get("view", path=second), ada.get("read", path=second)):
        assert reply.content.startswith(PNG) and reply.headers["Content-Type"] == "image/png"

    unseen = ada.python("import plotly.graph_objects as go; go.Figure(go.Bar(y=[1]))")
    assert "cannot see a Plotly figure" in unseen["notes"][0] and len(result["notes"]) == 1

    ada.use("run_command", command="cat /dev/zero > filler")
    full = ada.python(draw)
    assert "charts" not in full and "A chart was not saved" in full["notes"][0]


def test_commands_and_javascript_report_how_they_ended(ada):
    assert ada.use("run_command", command="echo out; echo err >&2; exit 3") == {
        "exit_code": 3,
        "output": "out\n[stderr]\nerr",
    }
    assert "time limit" in ada.use("run_command", command="sleep 60", timeout_s=1)["output"]
    ada.use("run_javascript", code="const n = await Promise.resolve(21)")
    assert ada.use("run_javascript", code="n * 2")["output"] == "42"
    assert ada.use("run_javascript", "two", code="n")["status"] == "error"


def test_text_is_read_whole_or_refused(ada):
    ada.upload("a.txt", "één\r\ntwo\nthree".encode())
    whole = {"path": "a.txt", "total_lines": 3, "content": "één\r\ntwo\nthree"}
    assert answer(ada.get("read", path="a.txt")) == ada.use("read_file", path="a.txt") == whole
    assert ada.use("read_file", path="a.txt", start_line=2, end_line=2)["content"] == "two\n"
    assert ada.use("read_file", path="a.txt", start_line=9)["content"] == ""
    assert "end_line" in detail(ada.call("read_file", path="a.txt", start_line=3, end_line=2), 400)

    ada.upload("empty", b"")
    assert answer(ada.get("read", path="empty"))["total_lines"] == 0
    ada.upload("old.csv", "café".encode("cp1252"))
    assert "not UTF-8" in detail(ada.get("read", path="old.csv"), 415)
    ada.upload("long.txt", b"line\n" * 100_000)
    assert "100000 lines" in detail(ada.call("read_file", path="long.txt"), 413)
    assert len(answer(ada.get("read", path="long.txt"))["content"]) == 500_000
    ada.upload("huge.txt", b"line\n" * 1_000_000)
    assert "4 MiB" in detail(ada.get("read", path="huge.txt"), 413)


def test_a_page_from_a_sandbox_is_served_with_no_rights(ada):
    ada.upload("page.html", b"<script>1</script>")
    for reply in (ada.get("view", path="page.html"), ada.get(f"serve{HOME}/page.html")):
        assert reply.content == b"<script>1</script>"
        assert reply.headers["Content-Type"] == "text/html"
        assert reply.headers["Content-Security-Policy"] == "sandbox"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert "folder" in detail(ada.get("view", path=HOME), 400)


def test_the_sidebar_makes_moves_finds_and_deletes(ada):
    name, data = "Q1 résumé #1 (50%).csv", os.urandom(3 << 20)
    for _ in range(2):
        assert answer(ada.post("mkdir", path=f"{HOME}/in/deep")) == {"path": f"{HOME}/in/deep"}
    path = f"{HOME}/in/{name}"
    assert answer(ada.upload(name, data, f"{HOME}/in/")) == {"path": path, "size": len(data)}
    assert ada.names(f"{HOME}/in") == {"deep": "directory", name: "file"}
    assert ada.get("view", path=path).content == data
    assert "is a file" in detail(ada.post("mkdir", path=path), 409)

    ada.upload("other.csv", b"other")
    ada.upload(".hidden.csv", b"")
    assert "exists" in detail(ada.post("move", source="other.csv", destination=path), 409)
    answer(ada.post("move", source="other.csv", destination="in/deep/other.csv"))
    assert "into itself" in detail(ada.post("move", source="in", destination="in/deep/in"), 400)

    def found(route, **query):
        page = answer(ada.get(route, path=HOME, **query))
        return [each["relative_path"] for each in page["results"]], page["next_offset"]

    assert found("matches", query=".CSV") == ([f"in/{name}", "in/deep/other.csv"], None)
    assert found("search", query=".csv", limit=1, show_hidden=True) == ([".hidden.csv"], 1)
    assert found("matches", query=".csv", offset=1) == (["in/deep/other.csv"], None)
    assert found("search", query="deep", type="directory") == (["in/deep"], None)

    for note in ("in/notes.txt", ".unseen"):
        ada.use("write_file", path=note, content="first\nCost: -$(Rent) *\n")
    (match,) = answer(ada.get("matches", query="-$(rent) *"))["results"]
    assert (match["name"], match["name_match"]) == ("notes.txt", False)
    assert match["content_matches"] == [{"line": 2, "column": 7, "text": "Cost: -$(Rent) *"}]
    assert found("matches", query="rent", show_hidden=True) == ([".unseen", "in/notes.txt"], None)

    answer(ada.http.delete("/files/delete", params={"path": f"{HOME}/in"}))
    assert ada.names() == {}
    assert "`path`" in detail(ada.http.delete("/files/delete"), 400)
    assert "multipart" in detail(ada.http.post("/files/upload", content=b"x"), 400)
    detail(ada.upload("big", bytes(20 << 20)), 413)
    assert ada.names() == {}


def test_a_selection_downloads_as_a_zip(ada):
    data = os.urandom(3 << 20)
    ada.upload("é.bin", data, f"{HOME}/in/deep")
    ada.upload("top.txt", b"top")
    ada.use("run_command", command="touch -d 1970-01-02 top.txt; ln -s deep in/link; mkdir in/void")

    def zipped(*paths):
        reply = ada.post("archive", paths=paths)
        assert reply.headers["Content-Type"] == "application/zip", reply.text
        with zipfile.ZipFile(io.BytesIO(reply.content)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    assert zipped(f"{HOME}/in/", "top.txt", "in/deep") == {
        "in/": b"",
        "in/deep/": b"",
        "in/deep/é.bin": data,
        "in/link": b"deep",
        "in/void/": b"",
        "top.txt": b"top",
    }
    assert zipped("in/deep/é.bin") == {"é.bin": data}
    assert "none.txt" in detail(ada.post("archive", paths=["top.txt", "none.txt"]), 404)
    assert "list" in detail(ada.post("archive", paths=[]), 400)
    assert "1000" in detail(ada.post("archive", paths=["a"] * 1001), 413)
