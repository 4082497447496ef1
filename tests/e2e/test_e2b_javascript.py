"""Requests shaped as the JavaScript SDK sends them: chunked, and with undici's forms.

With E2B_JS_RECORDING naming a file of that SDK's recorded requests, those are replayed too.
"""

import base64
import gzip
import hashlib
import json
import os
import re
import time
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
from e2b_fixtures import b64, e2b_variables, envelope, messages_of


class Client:
    def __init__(self, daemon):
        self.http = daemon.client(None)
        self.http.headers["User-Agent"] = "e2b-js-sdk/2.62.1"
        self.key = {"X-API-Key": e2b_variables(daemon)["E2B_API_KEY"]}
        self.sandbox = self.api("POST", "/v2/sandboxes", {"templateID": "code-interpreter-v1"})
        self.id, self.token = self.sandbox["sandboxID"], self.sandbox["envdAccessToken"]
        self.access = {"E2b-Sandbox-Id": self.id, "X-Access-Token": self.token}

    def send(self, method, path, headers, body):
        """In chunks of a few bytes, so that every boundary falls inside one."""
        pieces = (body[at : at + 7] for at in range(0, len(body), 7))
        response = self.http.request(
            method, path, headers=headers, content=pieces if body else None
        )
        assert response.is_success, response.text
        return response

    def api(self, method, path, body=None):
        response = self.send(method, path, self.key, json.dumps(body).encode() if body else b"")
        return response.json() if response.content else None

    def rpc(self, name, message):
        return self.send("POST", f"/{name}", self.access, json.dumps(message).encode()).json()

    def stream(self, name, *messages):
        headers = {**self.access, "Content-Type": "application/connect+json"}
        body = b"".join(map(envelope, messages))
        return self.http.stream("POST", f"/{name}", headers=headers, content=iter([body]))

    def start(self, line, **fields):
        process = {"cmd": "/bin/bash", "args": ["-c", line]}
        with self.stream("process.Process/Start", {"process": process, **fields}) as response:
            return first_message(response)["event"]["start"]["pid"]


def first_message(response):
    return messages_of(next(response.iter_bytes()))[0]


@pytest.fixture
def client(daemon):
    opened = Client(daemon)
    yield opened
    opened.http.delete(f"/sandboxes/{opened.id}", headers=opened.key)


def test_code_and_contexts(client):
    only_traffic = {
        "E2b-Sandbox-Id": client.id,
        "E2B-Traffic-Access-Token": client.sandbox["trafficAccessToken"],
    }
    context = client.send("POST", "/contexts", only_traffic, b'{"cwd": "/tmp"}').json()
    cell = json.dumps({"code": "print('é'); 1 + 1", "context_id": context["id"]}).encode()
    lines = client.send("POST", "/execute", client.access, cell).text.splitlines()
    events = {event["type"]: event for event in map(json.loads, lines)}
    assert (events["stdout"]["text"], events["result"]["text"]) == ("é\n", "2")
    assert list(events)[-1] == "end_of_execution"


def test_forms_gzip_and_signatures(client):
    files = {"d/one.txt": b"1", "d/empty": b"", "d/t%22wo é": b"\0\xff\r\n--"}
    part = '--=u\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
    form = b"".join(part.format(name).encode() + data + b"\r\n" for name, data in files.items())
    headers = {**client.access, "Content-Type": "multipart/form-data; boundary==u"}
    written = client.send("POST", "/files", headers, form + b"--=u--\r\n").json()
    assert [entry["name"] for entry in written] == ["one.txt", "empty", 't"wo é']
    for entry, data in zip(written, files.values(), strict=True):
        assert (
            client.send("GET", f"/files?path={quote(entry['path'])}", headers, b"").content == data
        )

    packed = gzip.compress(b"two ") + gzip.compress(b"members")
    client.send("POST", "/files?path=a%20b", {**client.access, "Content-Encoding": "gzip"}, packed)
    assert client.http.get(signed("/files?path=a+b", "read", client.token)).text == "two members"


def signed(url, operation, token):
    query = dict(parse_qsl(urlsplit(url).query))
    fields = [query["path"], operation, query.get("username", ""), token]
    if "signature_expiration" in query:
        query["signature_expiration"] = str(int(time.time()) + 600)
        fields.append(query["signature_expiration"])
    digest = b64(hashlib.sha256(":".join(fields).encode()).digest())
    return "/files?" + urlencode({**query, "signature": "v1_" + digest.rstrip("=")})


def test_streamed_input_and_signals(client):
    process = {"process": {"pid": client.start("cat > got", stdin=True)}}
    inputs = [{"data": {"input": {"stdin": b64(data)}}} for data in (b"one", b"two")]
    body = b"".join(map(envelope, [{"start": process}, {"keepalive": {}}, *inputs]))
    reply = client.send("POST", "/process.Process/StreamInput", client.access, body)
    assert messages_of(reply.content) == [{}, {}]
    with client.stream("process.Process/Connect", process) as response:
        client.rpc("process.Process/CloseStdin", process)
        *_, last, end = messages_of(response.read())
    assert (last["event"]["end"]["status"], end) == ("exit status 0", {})
    assert client.send("GET", "/files?path=got", client.access, b"").text == "onetwo"

    client.start("sleep 600", tag="nap")
    with client.stream("process.Process/Connect", {"process": {"tag": "nap"}}) as response:
        signal = {"process": {"tag": "nap"}, "signal": "SIGNAL_SIGTERM"}
        client.rpc("process.Process/SendSignal", signal)
        assert messages_of(response.read())[-2]["event"]["end"]["exited"] is False


def test_listing_by_twice_encoded_metadata(client):
    made = client.api("POST", "/v2/sandboxes", {"templateID": "small", "metadata": {"k/2": "5% é"}})
    query = "metadata=k%25252F2%3D5%252525%252520%2525C3%2525A9&state=running,paused"
    listed = client.api("GET", f"/v2/sandboxes?{query}&startedAfter=2020-01-01T00%3A00%3A00.000Z")
    assert [sandbox["sandboxID"] for sandbox in listed] == [made["sandboxID"]]
    client.api("DELETE", f"/sandboxes/{made['sandboxID']}")


def replay(client, record, names):
    """Sends a recorded request with live ids in it. Returns the reply's status and first bytes."""
    headers = {name.lower(): value for name, value in record["headers"].items()}
    chunked = headers.pop("transfer-encoding", None)
    headers.pop("content-length", None)
    live = {name.lower(): value for name, value in {**client.key, **client.access}.items()}
    headers |= {name: value for name, value in live.items() if name in headers}
    if record["path"].startswith("/contexts"):  # the recording's server gave out no such token
        headers["e2b-traffic-access-token"] = client.sandbox["trafficAccessToken"]

    def renamed(text):
        return re.sub("|".join(names), lambda found: names[found[0]], text)

    path = renamed(record["path"])
    if "signature=" in path:
        path = signed(path, "read" if record["method"] == "GET" else "write", client.token)
    if "frames" in record:
        body = b"".join(envelope(json.loads(renamed(json.dumps(f)))) for f in record["frames"])
    elif "body_base64" in record:
        body = base64.b64decode(record["body_base64"])
    else:
        body = renamed(record["body"]).encode()
    content = iter([body]) if chunked else body
    with client.http.stream(record["method"], path, headers=headers, content=content) as response:
        return response.status_code, next(response.iter_bytes(), b"")


if recording := os.environ.get("E2B_JS_RECORDING"):

    def test_the_recorded_requests(client):
        client.send("POST", "/files?path=a%20b.txt", client.access, b"for the signed URL")
        context = client.send("POST", "/contexts", client.access, b"{}").json()["id"]
        cursor = "f" * 40
        for record in map(json.loads, Path(recording).read_text().splitlines()):
            names = {"sbx0001": client.id, "ctx0001": context, "page2": cursor}
            if "(42" in record["call"]:
                terminal = {"pty": {}} if ".pty." in record["call"] else {}
                pid = client.start("cat", stdin=True, **terminal)
                names |= {'"pid":42': f'"pid":{pid}', '"pid": 42': f'"pid":{pid}'}
            status, start = replay(client, record, names)
            if "'root'" in record["call"]:
                assert b"no root" in start, record["call"]
            else:
                assert status // 100 == 2 and b'{"error":' not in start, (record["call"], start)
            if record["path"] == "/v2/sandboxes" and status == 201:
                client.api("DELETE", f"/sandboxes/{json.loads(start)['sandboxID']}")
