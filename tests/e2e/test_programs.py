"""POST /api/v1/programs: verdicts, what one case can leave for the next, and waiting."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import httpx
import pytest
from harness import eventually, policy, refusal


def submit(http, code, **fields):
    return http.post("/api/v1/programs", json={"code": dedent(code), **fields})


def results(daemon, code, **fields):
    response = submit(daemon.http, code, **fields)
    assert response.status_code == 200, response.text
    return response.json()["results"]


def each(daemon, *programs, **fields):
    """One case for each of these Python programs."""
    cases = [{"stdin": dedent(program)} for program in programs]
    return results(daemon, "exec(open(0).read())", cases=cases, **fields)


def binary(data):
    return {"base64": base64.b64encode(data).decode()}


def test_each_case_has_its_own_input_and_arguments_and_the_same_files(daemon):
    first, second, third = results(
        daemon,
        """
        import sys, helpers.text
        print(sys.argv, sys.stdin.buffer.read(), open("blob", "rb").read(), helpers.text.NAME)
        open("blob", "wb").close()
        """,
        filename="solve.py",
        files={"helpers/text.py": "NAME = 'é'", "blob": binary(b"\xff\0")},
        cases=[{"stdin": "a\0", "args": ["-x", "$HOME *"]}, {"stdin": binary(b"\xfe")}, {}],
    )
    assert first["stdout"] == "['solve.py', '-x', '$HOME *'] b'a\\x00' b'\\xff\\x00' é\n"
    assert second["stdout"] == "['solve.py'] b'\\xfe' b'\\xff\\x00' é\n"
    assert third["stdout"] == "['solve.py'] b'' b'\\xff\\x00' é\n"


def test_the_script_s_name_gives_way_to_a_file(daemon):
    (result,) = results(daemon, "import main; print(main.x)", files={"main.py": "x = 7"})
    assert result["stdout"] == "7\n"


def test_other_languages(daemon):
    cases = [{"stdin": "in", "args": ["arg"]}]
    (bash,) = results(daemon, 'echo "$0 $1 $(cat)"; exit 3', language="bash", cases=cases)
    assert (bash["stdout"], bash["exit_code"]) == ("main.sh arg in\n", 3)
    script = "console.log(process.argv[2], fs.readFileSync(0, 'utf8')); process.exitCode = 4"
    (node,) = results(daemon, f"fs = require('fs'); {script}", language="javascript", cases=cases)
    assert (node["stdout"], node["exit_code"]) == ("arg in\n", 4)
    suite = "def test_good(): pass\ndef test_bad(): assert 1 == 2"
    both, one = results(daemon, suite, language="pytest", cases=[{}, {"args": ["-k", "good"]}])
    assert both["exit_code"] == 1 and "1 failed, 1 passed" in both["stdout"]
    assert one["status"] == "ok"
    assert '"pytest"' in refusal(submit(daemon.http, "", language="cobol"), 400)


def test_each_case_has_its_own_verdict(daemon):
    verdicts = {
        "import sys; sys.exit(3)": ("error", 3, None),
        "import os; os.abort()": ("crashed", 134, 6),
        "while True: pass": ("cpu_timeout", 137, 9),
        "import os\nif os.fork(): os.wait()\nwhile True: pass": ("cpu_timeout", 137, 9),
        "x = b'x' * (400 << 20); __import__('time').sleep(9)": ("out_of_memory", 137, 9),
        "import os, time; os.fork(); os.fork(); x = b'x' * (20 << 20); time.sleep(9)": (
            "out_of_memory",
            137,
            9,
        ),
        "import os; os.kill(os.getppid(), 9); __import__('time').sleep(9)": ("crashed", 137, 9),
        "x = b'x' * (30 << 20)": ("ok", 0, None),
        "pass": ("ok", 0, None),
    }
    got = each(daemon, *verdicts, cpu_ms=700, memory_mb=64)
    assert [(r["status"], r["exit_code"], r["signal"]) for r in got] == list(verdicts.values())
    assert got[2]["cpu_ms"] > 700 > got[-1]["cpu_ms"]
    assert got[-1]["peak_memory_mb"] < 30 < got[-2]["peak_memory_mb"] < 64


def test_a_timeout_keeps_the_output_and_the_next_case_runs(daemon):
    asleep, stopped, after = each(
        daemon,
        "print('so far'); import time; time.sleep(99)",
        "import os; os.killpg(0, 19)",
        "print('next')",
        timeout_ms=1500,
    )
    assert (asleep["status"], asleep["stdout"]) == ("timeout", "so far\n")
    assert asleep["cpu_ms"] < 1400 < asleep["duration_ms"]
    assert (stopped["status"], after["stdout"]) == ("timeout", "next\n")


def test_waiting_for_a_processor_counts_only_towards_the_policy_s_limit(start_daemon):
    """With a tenth of a CPU, it waits as it would on a crowded host."""
    daemon = start_daemon({"slow": policy(limits="{cpus: 0.1, execution: 6s}")})
    code = "case $1 in work) for ((i = 0; i < 60000; i++)); do :; done;; rest) sleep 99;; esac"
    fields = {"language": "bash", "cases": [{"args": ["work"]}, {"args": ["rest"]}]}
    working, resting = results(daemon, code, timeout_ms=900, **fields)
    assert (working["status"], resting["status"]) == ("ok", "timeout")
    (endless,) = results(daemon, "while :; do :; done", language="bash", timeout_ms=5000)
    assert endless["status"] == "timeout" and endless["duration_ms"] < 5000


def test_the_policy_s_memory_is_a_verdict_too(daemon):
    greedy, after = each(daemon, "x = b'x' * (300 << 20)", "pass", policy="small")
    assert (greedy["status"], after["status"]) == ("out_of_memory", "ok")


def test_large_input_need_not_be_read_and_is_not_the_program_s_memory(daemon):
    large = "x" * (3 << 20)
    cases = [{}, {"stdin": large}]
    (plain,) = results(daemon, "pass")
    for result in results(daemon, "pass", cases=cases, files={"large": large}):
        assert result["status"] == "ok"
        assert result["peak_memory_mb"] <= plain["peak_memory_mb"] + 1


SURVEY = """
    import os, stat, subprocess
    for root in ("/home/user", "/tmp", "/dev/shm", "/dev/mqueue"):
        for folder, folders, files in os.walk(root):
            print(folder, stat.filemode(os.stat(folder).st_mode), sorted(folders + files))
        print(os.listxattr(root), os.statvfs(root).f_bfree)
    print([open(f"/proc/sysvipc/{kind}").readlines()[1:] for kind in ("shm", "msg", "sem")])
    print(sorted(open(f"/proc/{p}/comm").read() for p in os.listdir("/proc") if p.isdigit()))
"""
LITTER = """
    import ctypes, os, subprocess, time
    libc = ctypes.CDLL(None)
    assert min(libc.shmget(1, 4096, 0o1000), libc.msgget(2, 0o1000), libc.semget(3, 1, 0o1000)) >= 0
    assert libc.mq_open(b"/queue", os.O_CREAT, 0o600, None) >= 0
    subprocess.run("setsid sleep 99 >/dev/null 2>&1 &", shell=True)
    for root in ("/tmp", "/dev/shm", "/home/user/data", "/home/user"):
        os.chdir(root)
        os.mkfifo("fifo")
        os.symlink("/usr", "link")
        for _ in range(600):
            os.mkdir("a-long-name")
            os.chdir("a-long-name")
        open("deep", "w").write("x" * 9999)
        os.chmod(root + "/a-long-name", 0)
    os.chdir("/home/user")
    os.rename("data", "moved")
    os.symlink("/tmp", "data")
    try:
        os.setxattr(".", "user.note", b"hello")
    except OSError:
        pass  # Linux before 6.6
    if os.stat(".").st_uid == os.getuid():  # in a pod it is root's
        os.chmod(".", 0)
"""
FORK_BOMB = """
    import os
    while True:
        try:
            if os.fork():
                os._exit(0)
            os.fork()
        except OSError:
            pass
"""


def test_a_case_leaves_nothing_for_the_next(daemon):
    before, litter, after, _, last = each(daemon, SURVEY, LITTER, SURVEY, FORK_BOMB, SURVEY)
    assert (before["status"], litter["status"]) == ("ok", "ok"), litter["stderr"]
    assert before["stdout"] == after["stdout"] == last["stdout"]
    processes = ["connect\n"] * daemon.on_cluster + ["guest\n", "keeper\n", "python\n"]
    assert before["stdout"].endswith(f"{processes}\n")


@pytest.mark.docker
@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_a_reset_keeps_datasets_in_their_place(start_daemon, tmp_path_factory, storage):
    host = tmp_path_factory.mktemp("dataset")
    host.chmod(0o755)
    (host / "sales.csv").write_text("1,2")
    datasets = f"[{{host: {host}, at: /home/user/sets/sales}}, {{host: {host}, at: /workspace/s}}]"
    daemon = start_daemon({"db": policy(datasets=datasets, storage=f"{{workspace: {storage}}}")})
    look = """
        import os
        print(sorted(os.listdir()), os.listdir("/workspace/s"), open("sets/sales/sales.csv").read())
    """
    move = """
        import os
        os.rename("sets", "other"); os.makedirs("sets/sales"); os.remove("/workspace/s")
    """
    before, moved, after = each(daemon, look, move, look)
    assert moved["status"] == "ok" and before["stdout"].endswith("1,2\n")
    assert after["stdout"] == before["stdout"]


def test_the_conventional_folders_work_in_every_case(daemon):
    code = """
        import os, shutil
        for folder in ("/workspace", "/mnt/data", "/large_tool_results"):
            open(f"{folder}/new", "x")
        print(open("/workspace/given").read(), open("/mnt/data/also").read())
        shutil.rmtree(os.path.realpath("/workspace"))
    """
    files = {"/workspace/given": "a", "/mnt/data/also": "b"}
    got = results(daemon, code, files=files, cases=[{}] * 2)
    assert [result["stdout"] for result in got] == ["a b\n"] * 2, got


def test_other_cases_inputs_are_out_of_reach(daemon):
    search = """
        import glob, sys
        wanted = sys.stdin.read()[::-1].encode()
        for path in glob.glob("/proc/[0-9]*/fd/*") + glob.glob("/proc/[0-9]*/[ce]*"):
            try:
                if "pipe:" not in __import__("os").path.realpath(path):
                    if wanted in open(path, "rb").read():
                        print(path)
            except OSError:
                pass
    """
    cases = [{"stdin": "7akpaz"}, {"stdin": "7akpaz", "args": ["zapka7"]}, {"stdin": "zapka7"}]
    first, control, _ = results(daemon, search, cases=cases)
    assert (first["status"], first["stdout"]) == ("ok", "")
    assert "cmdline" in control["stdout"]


def test_each_case_is_a_new_python(daemon):
    code = """
        import sys
        print(sorted({"IPython", "numpy", "pandas", "random"} & set(sys.modules)))
        import random, numpy
        print(random.random(), numpy.random.rand(), hash("a"))
    """
    first, second = (
        result["stdout"].split()
        for result in results(daemon, code, cases=[{}, {}], policy="analysis")
    )
    assert first[0] == second[0] == "[]"
    assert not set(first[1:]) & set(second[1:])
    seeded = results(daemon, "print(hash('a'))", cases=[{}, {}], env={"PYTHONHASHSEED": "1"})
    (buffered,) = each(daemon, "import os; print(1); os._exit(0)", env={"PYTHONUNBUFFERED": ""})
    assert buffered["stdout"] == ""
    assert seeded[0]["stdout"] == seeded[1]["stdout"]


def test_output_is_bounded_for_a_case_and_in_all(start_daemon):
    daemon = start_daemon({"quiet": policy(limits="{output: 8KiB, results: 32KiB}")})
    got = results(daemon, "print('head', 'é' * 99999, 'tail')", cases=[{}] * 20)
    for result in got:
        assert result["truncated"] and "bytes dropped" in result["stdout"]
        assert result["stdout"].startswith("head") and result["stdout"].endswith("tail\n")
    sizes = [len(result["stdout"].encode()) for result in got]
    assert sizes[0] > 8192 and sum(sizes) < 32768 + 20 * 1280


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"cases": []}, 400, "leave it out"),
        ({"cases": ["1 2"]}, 400, "case 1: it must be an object"),
        ({"cases": [{}, {"stdn": ""}]}, 400, 'case 2: unknown field "stdn"'),
        ({"cases": [{"args": [1]}]}, 400, "args must be strings"),
        ({"cases": [{"args": ["x" * 100000]}]}, 413, "96 KiB"),
        ({"cases": [{}] * 1001}, 413, "1000 cases"),
        ({"files": {"a": {"base64": "?"}}}, 400, "files: a must be in base64"),
        ({"files": {"a": 1}}, 400, "files: a must be a string"),
        ({"files": {"a/": ""}}, 400, "names no file"),
        ({"files": {"/etc/new": ""}}, 403, "/etc/new"),
        ({"files": {"/proc/self/mem": "x"}}, 409, "/proc/self/mem"),
        ({"files": {"a.py": ""}, "filename": "a.py"}, 400, "rename one"),
        ({"filename": "-c"}, 400, "filename must"),
        ({"memory_mb": 513}, 400, "limit of 512 MiB"),
        ({"timeout_ms": 120001}, 400, "limits.execution"),
    ],
)
def test_bad_requests(daemon, fields, status, words):
    assert words in refusal(submit(daemon.http, "pass", **fields), status)


def live_sessions(daemon):
    return daemon.http.get("/api/v1/sessions").json()["sessions"]


QUEUES = {
    "one": policy("{warm: 0, max: 1, wait: 0s}"),
    "capped": policy("{warm: 0, max: 1, wait: 0s, max_wait: 300ms}"),
    "roomy": policy(),
    "tenants": """
        single: {policies: [roomy], limits: {sessions: 1}}
        shared: {policies: [roomy], limits: {sessions_per_user: 1, memory: 1GiB}}
        frugal: {policies: [roomy], limits: {cpu_per_day: 1s}}
    """,
}


def test_wait_ms_queues_for_the_pool_up_to_the_cap(start_daemon):
    daemon = start_daemon(QUEUES)
    with ThreadPoolExecutor() as threads:
        with daemon.open(policy="one"):
            assert "pool.max" in refusal(submit(daemon.http, "pass", policy="one"), 429)
            patient = threads.submit(results, daemon, "print(1)", policy="one", wait_ms=60000)
            eventually(lambda: daemon.pool("one")["waiting"], "it to queue")
        assert patient.result()[0]["stdout"] == "1\n"
    with daemon.open(policy="capped"):
        assert refusal(submit(daemon.http, "pass", policy="capped", wait_ms=10**9), 429)


def test_wait_ms_queues_for_the_tenant_s_quota(start_daemon):
    daemon = start_daemon(QUEUES)
    http = daemon.client(daemon.new_key("single")["key"])
    with daemon.open(http):
        assert "limits.sessions" in refusal(submit(http, "pass"), 429)
        assert "limits.sessions" in refusal(submit(http, "pass", wait_ms=200), 429)
    with ThreadPoolExecutor(5) as threads:
        replies = threads.map(lambda n: submit(http, f"print({n})", wait_ms=60000), range(5))
    assert [int(reply.json()["results"][0]["stdout"]) for reply in replies] == list(range(5))

    frugal = daemon.client(daemon.new_key("frugal")["key"])
    spent = submit(frugal, "while True: pass", cpu_ms=600, cases=[{}] * 9)
    assert "cpu_per_day" in refusal(spent, 429)
    assert "cpu_per_day" in refusal(submit(frugal, "pass", wait_ms=60000), 429)


def test_only_those_behind_the_same_limit_wait(start_daemon):
    daemon = start_daemon(QUEUES)
    http = daemon.client(daemon.new_key("shared", asserts_users=True)["key"])

    def submit_as(user, memory_mb=64):
        code = "import time; print(time.time())"
        return submit(http, code, user=user, memory_mb=memory_mb, wait_ms=60000)

    with ThreadPoolExecutor() as threads:
        with daemon.open(http, user="ada", memory_mb=256):
            queued = []
            for _ in range(3):
                queued.append(threads.submit(submit_as, "ada"))
                assert submit_as("bob").status_code == submit_as(None).status_code == 200
            # This could never fit, so it is refused without waiting.
            assert "limits.memory" in refusal(submit_as("bob", 2048), 429)
            assert not any(waiter.done() for waiter in queued)
        times = [float(waiter.result().json()["results"][0]["stdout"]) for waiter in queued]
    assert times == sorted(times)


def test_a_daemon_that_stops_answers_those_that_wait(start_daemon):
    daemon = start_daemon(QUEUES)
    http = daemon.client(daemon.new_key("single")["key"])
    daemon.open(http)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(submit, http, "pass", wait_ms=60000)
        assert refusal(submit(http, "pass", wait_ms=1000), 429)  # by now the other has arrived
        daemon.stop()
        assert "restarting" in refusal(waiting.result(), 503)


def test_a_full_workspace_is_one_case_s_trouble(start_daemon):
    limits = "{workspace: 2MiB}"
    daemon = start_daemon(
        {
            kind: policy(limits=limits, storage=f"{{workspace: {kind}}}")
            for kind in ("memory", "disk")
        }
    )
    write = "with open('a', 'w') as file: file.write('x' * (%d << 20))"
    for kind in ("memory", "disk"):
        full, after = each(daemon, write % 3, write % 1, policy=kind)
        assert "OSError" in full["stderr"] and after["status"] == "ok"
    too_much = submit(daemon.http, "", files={"a": "x" * (3 << 20)}, policy="memory")
    assert "limits.workspace" in refusal(too_much, 413)


def test_a_quiet_case_does_not_count_as_idle(start_daemon):
    daemon = start_daemon({"brief": policy(limits="{idle: 1s}")})
    (result,) = results(daemon, "import time; time.sleep(5.5); print(1)")
    assert result["stdout"] == "1\n"


def test_a_program_is_audited_counted_and_ends_with_its_client(start_daemon):
    daemon = start_daemon({"audited": policy(audit="{code: full}")})
    results(daemon, "exit(int(input()))", cases=[{"stdin": "0"}, {"stdin": "1"}], user="ada")

    def events():
        listed = daemon.http.get("/api/v1/admin/audit").json()["events"]
        found = {event["action"]: event for event in listed}
        return "session.end" in found and found

    audit = eventually(events, "the audit log")
    assert "exit(int(input()))" in json.dumps(audit["execution.start"])
    assert audit["execution.end"]["result"] == "error"
    assert audit["execution.start"]["user"] == audit["execution.end"]["user"] == "ada"
    (usage,) = daemon.http.get("/api/v1/admin/usage").json()["usage"]
    assert (usage["sessions"], usage["executions"]) == (1, 2) and usage["cpu_ms"] > 0
    metrics = daemon.http.get("/metrics").text
    assert 'paddock_executions_total{policy="audited",status="error"} 1' in metrics

    leaving = daemon.client(daemon.key)
    with pytest.raises(httpx.ReadTimeout):
        body = {"code": "import time; time.sleep(999)"}
        leaving.post("/api/v1/programs", json=body, timeout=1)
    eventually(lambda: not live_sessions(daemon) and not daemon.containers(), "its sandbox to go")

    with ThreadPoolExecutor() as threads:
        cut_off = threads.submit(submit, daemon.http, "import time; time.sleep(999)")
        eventually(lambda: live_sessions(daemon), "it to run")
        daemon.stop()
        assert refusal(cut_off.result(), 503)
