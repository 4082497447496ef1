"""thread.json keeps its format, and all that is in it, from one agentctl to the next."""

import json
import re

from model_server import Refusal, Reply, call, cell
from release import CURRENT, released

PICTURE = "from PIL import Image; Image.new('RGB', (3000, 9))"


def every_kind_of_step(user):
    overflow = Refusal(400, user.model.dialect.overflow)
    return [
        call("upload_file", local_file_name="n.txt"),
        cell(f"open('made.txt', 'w').write('x'); print('a\\0b' * 400); {PICTURE}"),
        Reply("Half a", cut_off=True),
        Reply(calls=[("run_python_code", {"code": "1 / 0"}), ("glob_search", "{broken")]),
        overflow,
        call("download_file", path="made.txt"),
        Reply("Done."),
    ]


def ask(build, user, script, *arguments):
    user.model.script[:] = script
    done = build.run("agentctl", "ask", "-p", "small", *arguments, "Well?", **user.options({}))
    assert (done.returncode, user.model.script) == (0, []), done.stderr


def thread_file(user, name):
    return user.config.parents[1] / ".local/state/paddock/threads" / name / "thread.json"


def test_a_load_and_a_save_lose_nothing_and_the_release_reads_what_is_written(user):
    user.use_model("openai")
    user.write("n.txt", "41")
    ask(CURRENT, user, every_kind_of_step(user), "--thread", "t")
    before = user.thread("t")
    fields = {field for message in before["messages"] for field in message}
    assert fields >= {"raw", "automatic", "shortened", "history_edited", "charts", "cell", "saved"}
    before["later"] = before["messages"][0]["later"] = "from a newer agentctl"
    thread_file(user, "t").write_text(json.dumps(before))

    ask(CURRENT, user, [Reply("Again.")], "--thread", "t")

    after = user.thread("t")
    assert (
        after | {"updated_at": before["updated_at"], "messages": after["messages"][:-2]} == before
    )

    def exports(form):
        export = ["export", "t", "--format", form, "--out", "-"]
        return released().run("agentctl", *export, **user.options({})).stdout, user.run(
            *export
        ).stdout

    theirs, ours = (
        re.findall(r">([^<]+)<|src=(\S+)", page.split("<body>")[1]) for page in exports("html")
    )
    assert len(theirs) > 20 and set(theirs) <= set(ours)
    theirs, ours = (
        [
            (each["source"], each["outputs"])
            for each in json.loads(book)["cells"]
            if each.get("outputs")
        ]
        for book in exports("ipynb")
    )
    assert theirs and theirs == ours


def test_a_step_of_no_known_role_is_refused(user):
    user.ask([Reply("Yes.")], "--thread", "t")
    damaged = user.thread("t")
    damaged["messages"][1]["role"] = "narrator"
    thread_file(user, "t").write_text(json.dumps(damaged))
    assert "is damaged" in user.run("export", "t", status=2).stderr
