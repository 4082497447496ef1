"""Languages and contexts, through the native API."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import eventually, refusal


def contexts_of(session):
    listed = session.http.get(f"{session.url}/contexts").raise_for_status().json()["contexts"]
    return {context["id"]: context for context in listed}


def test_each_language_keeps_its_own_state(small):
    assert small.describe()["languages"] == ["python", "bash", "javascript"]
    small.run("x = 'python'", language="python")
    small.run("x=bash; echo made > note", language="bash")
    assert small.run("echo $x", context="bash")["stdout"] == "bash\n"
    assert small.printed("print(x, open('note').read())") == "python made"
    assert {id: each["language"] for id, each in contexts_of(small).items()} == {
        "default": "python",
        "bash": "bash",
    }


def test_a_one_shot_run_takes_a_language(daemon):
    body = {"code": "echo $((6 * 7)) | tee n", "language": "bash", "return_files": True}
    for _ in range(2):  # the second is the stored reply
        ran = daemon.http.post("/api/v1/run", json=body, headers={"Idempotency-Key": "bash"}).json()
        assert ran["stdout"] == "42\n"
        assert ran["file_contents"] == [{"path": "/home/user/n", "size": 3, "base64": "NDIK"}]
    unknown = daemon.http.post("/api/v1/run", json={"code": "1", "language": "r"})
    assert 'python, bash and javascript, not "r"' in refusal(unknown, 400)


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"language": "Python"}, 400, 'python, bash and javascript, not "Python"'),
        ({"language": "bash", "context": "default"}, 400, "not both"),
        ({"context": "gone"}, 404, 'no context "gone"'),
        ({"language": 3}, 400, "language must be a string"),
    ],
)
def test_a_wrong_language_or_context_is_refused(small, fields, status, message):
    assert message in refusal(small.submit("1", **fields), status)


def test_a_dead_kernel_is_described_in_its_own_language(small):
    killed = small.run("kill -9 $PPID", language="bash")
    assert killed["status"] == "crashed"
    assert killed["error"]["value"].startswith("Bash was killed by signal 9")
    assert "Python" not in killed["error"]["traceback"]


def test_a_context_is_made_interrupted_restarted_and_deleted(small):
    made = small.http.post(f"{small.url}/contexts", json={"folder": "work"})
    context = made.json()["id"]
    url = f"{small.url}/contexts/{context}"
    assert (made.status_code, made.json()["folder"]) == (201, "/home/user/work")
    small.run("x = 1")
    assert small.run("x", context=context)["error"]["name"] == "NameError"

    with ThreadPoolExecutor() as threads:
        code = "y = 2; open('began', 'w'); import time; time.sleep(25)"
        running = threads.submit(small.run, code, context=context)
        eventually(lambda: small.http.get(small.file_url("work/began")).is_success, "it to begin")
        execution = contexts_of(small)[context]["execution"]
        assert small.printed("print(x)") == "1"
        assert small.http.post(f"{url}/interrupt").status_code == 204
        assert (running.result()["id"], running.result()["status"]) == (execution, "cancelled")
    assert small.run("print(y)", context=context)["stdout"] == "2\n"

    assert small.http.post(f"{url}/restart").status_code == 204
    assert small.run("y", context=context)["error"]["name"] == "NameError"
    assert small.http.delete(url).status_code == 204
    assert list(contexts_of(small)) == ["default"]
    for response in (small.http.delete(url), small.http.post(f"{url}/interrupt")):
        assert "no context" in refusal(response, 404)
