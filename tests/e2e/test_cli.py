"""agentctl's commands other than the agent."""

import csv
import json
import re
import shutil
import signal
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BIN, DEFAULT_IMAGE, IMAGE, ROOT, policy
from lasting import keeping
from model_server import Reply
from user import NOWHERE

SMALL = "image: paddock/python:3.13\npool: {warm: 1}\nlimits: {memory: 256MiB, workspace: 32MiB}\n"


def error_of(done):
    """A failure is one line, after any notes."""
    [line] = [line for line in done.stderr.splitlines() if line.startswith("agentctl: ")]
    assert done.stderr.endswith(f"{line}\n")
    return line


def test_run_takes_code_three_ways(user):
    (user.folder / "sum.py").write_bytes(
        b"\xef\xbb\xbfimport sys\r\nprint('note', file=sys.stderr)\r\n2 + 2"
    )

    assert user.run("run", "-c", "print(2 + 2)").stdout == "4\n"
    assert (
        user.run("run", "-p", "small", "-", input="print('a\\x1b[0m\\0', end='')").stdout
        == "a\x1b[0m\0"
    )
    done = user.run("run", "-p", "small", "sum.py")
    assert (done.stdout, done.stderr) == ("4\n", "note\n")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-c", "print(2 / 0)"], 1, "ZeroDivisionError: division by zero"),
        (["--timeout-ms", "200", "-c", "while True: pass"], 124, "200"),
        (["--memory-mb", "128", "-c", "b = b'x' * (200 << 20)"], 137, "128"),
        (["-c", "import os; os._exit(3)"], 139, "3"),
        (["--allowed-imports", "math, json", "-c", "import math, os"], 1, "json"),
    ],
)
def test_run_exit_status_tells_how_the_code_ended(user, arguments, status, message):
    assert message in user.run("run", "--policy", "compute", *arguments, status=status).stderr


def test_run_uploads_saves_charts_and_fetches_files_without_replacing_a_source(user):
    source = user.write("a b.csv", "n\n1\n2\n")
    user.write("sub/#100%.txt", "odd")
    code = """
import os, pandas as pd
print(open('data/sub/#100%.txt').read())
df = pd.read_csv('/home/user/data/a b.csv')
(df * 2).to_csv('data/a b.csv', index=False)
os.makedirs('tables'); os.makedirs('.git')
open('tables/sum.txt', 'w').write(str(df.n.sum())); open('.git/config', 'w').close()
df.plot.bar();
"""
    execution = user.json("run", "--upload", "data", "--out", ".", "-c", code)

    assert (execution["status"], execution["stdout"]) == ("ok", "odd\n")
    assert source.read_text() == "n\n1\n2\n" and not (user.folder / ".git").exists()
    assert (user.data / "a b-2.csv").read_text() == "n\n2\n4\n"
    assert (user.folder / "tables/sum.txt").read_text() == "3"
    [chart] = execution["charts"]
    assert re.fullmatch(r"images/\d+_chart_1\.png", chart)
    assert (user.folder / chart).read_bytes().startswith(b"\x89PNG")


def test_run_moves_large_files_intact_and_shows_the_end_of_capped_output(user):
    content = bytes(range(256)) * 100_000
    user.write("big.bin", content)
    code = "!cp data/big.bin copy.bin\nprint('START' + 'x' * 3_000_000 + 'END')"

    done = user.run("run", "--upload", "data/big.bin", "--out", "out", "-c", code)

    assert zlib.crc32((user.folder / "out/copy.bin").read_bytes()) == zlib.crc32(content)
    assert re.fullmatch(r"STARTx+\s*[^\n]*\d[^\n]*\s*x+END\n", done.stdout)


def test_run_on_a_terminal_lets_no_control_character_through(user):
    terminal = user.terminal(
        "run", "-c", r"print('\x1b[31mred\x1b]0;t\x07\r\x9b.')", env={"NO_COLOR": "1"}
    )

    assert terminal.finish() == 0
    assert terminal.screen.decode() == "red\ufffd]0;t\ufffd\r\n\ufffd.\r\n"


def test_run_streams_and_ctrl_c_frees_the_sandbox(user, start_daemon):
    user.use_daemon(start_daemon(policies={"small": SMALL}))
    process = user.start("run", "-c", "import time; print('begun', flush=True); time.sleep(60)")
    assert process.stdout.readline() == "begun\n"
    [live] = user.json("sessions")["sessions"]
    assert live["id"] in user.run("sessions").stdout

    process.send_signal(signal.SIGINT)

    assert process.wait() == 130 and "KeyboardInterrupt" in process.stderr.read()
    assert user.json("sessions")["sessions"] == []
    assert re.search(
        r"State +ended\n.*Memory +256 MiB", user.run("sessions", "inspect", live["id"]).stdout, re.S
    )


def test_sessions_show_a_name_and_a_user_as_plain_text(user, start_daemon):
    daemon = start_daemon(policies={"keeping": keeping()})
    user.use_daemon(daemon)
    daemon.open()
    assert user.run("sessions").stdout.split()[:2] == ["SESSION", "TENANT"]

    named = daemon.open(name="report", user="zoë\x9b31m")
    assert re.search(r"SESSION +NAME +USER +TENANT.*report +zoë", user.run("sessions").stdout, re.S)
    assert re.search(r"Name +report\nUser +zoë", user.run("sessions", "inspect", named.id).stdout)
    terminal = user.terminal("sessions")
    assert terminal.finish() == 0
    assert "zoë" in terminal.screen.decode() and "\x9b" not in terminal.screen.decode()


def test_run_rides_through_a_restart_and_repeats_nothing(user, start_daemon):
    user.use_daemon(start_daemon(policies={"small": SMALL}))
    process = user.start(
        "run", "-c", "import time\nfor n in range(20): print(n, flush=True); time.sleep(0.1)"
    )
    first = [process.stdout.readline() for _ in range(3)]

    user.daemon.kill()
    user.daemon.start()

    assert first + process.stdout.readlines() == [f"{n}\n" for n in range(20)]
    assert process.wait() == 0


@pytest.mark.parametrize(
    ("arguments", "env", "status", "fix"),
    [
        (["pool"], {"PADDOCK_URL": NOWHERE}, 6, "start one with `paddockd`"),
        (
            ["pool"],
            {"PADDOCK_API_KEY": "pdk_" + "0" * 40},
            3,
            "does not accept the key from PADDOCK_API_KEY",
        ),
        (["pool"], {"PADDOCK_API_KEY": None}, 3, "needs a key"),
        (["pool"], {"PADDOCK_API_KEY": "a\r\nX-Other: b"}, 3, "does not hold a key"),
        (["pool"], {"PADDOCK_URL": "ftp://127.0.0.1"}, 2, "PADDOCK_URL"),
        (["sesions"], {}, 2, 'did you mean "sessions"'),
        (["key", "crate"], {}, 2, 'did you mean "key create"'),
        (["run", "--polcy=x"], {}, 2, "did you mean --policy"),
        (["run"], {}, 2, "give the code"),
        (["run", "-c", "1", "--timeout-ms", "1s"], {}, 2, "whole number"),
        (["run", "-c", "1", "--upload", "none.csv"], {}, 2, "cannot read none.csv"),
        (["sessions", "inspect", "../policies"], {}, 4, "session"),
        (["describe", "data"], {}, 2, "is a folder"),
        (["export", "none"], {}, 4, "agentctl threads"),
        (["ask", "--thread", "../up", "Hi"], {}, 2, "no slash"),
        (["ask", "--data", "none", "Hi"], {}, 2, "with --data"),
    ],
)
def test_a_mistake_gets_one_line_with_the_fix(user, arguments, env, status, fix):
    assert fix in error_of(user.run(*arguments, env=env, status=status))


def test_describe(user):
    sample = ROOT / "examples/data/targets.csv"

    [table] = user.json("describe", sample)["tables"]

    assert table["rows"] == 4 and table["read_with"] in user.run("describe", sample).stdout
    with user.write("big.csv", "").open("ab") as big:
        big.truncate(1200 << 20)
    assert "--policy large" in error_of(user.run("describe", "data/big.csv", status=5))


def test_keys_go_only_where_they_belong(user):
    anonymous = {"PADDOCK_URL": None, "PADDOCK_API_KEY": None}
    other_name = user.daemon.url.replace("127.0.0.1", "localhost")
    user.run("login", user.daemon.url, env=anonymous, input="pdk_wrong\n", status=3)
    assert not user.config.exists()

    user.run("login", user.daemon.url + "/", env=anonymous, input=f"{user.daemon.key}\n")

    assert (user.config / "login.json").stat().st_mode & 0o777 == 0o600
    assert user.json("policy", "list", env=anonymous)["default"] == "analysis"
    user.run("env", env=anonymous | {"PADDOCK_URL": other_name}, status=3)

    state = user.folder / "state/paddock"
    state.mkdir(parents=True)
    (state / "admin.key").write_text(user.daemon.key + "\n")
    local = anonymous | {"XDG_STATE_HOME": str(state.parent)}
    # `env` sends nothing, so it can show what any URL would be given.
    exports = user.run("env", env=local | {"PADDOCK_URL": other_name}).stdout
    shell = subprocess.check_output(
        ["sh", "-c", exports + "echo $E2B_API_URL $E2B_SANDBOX_URL $E2B_API_KEY"], text=True
    )
    assert shell.split() == [other_name, other_name, "e2b_" + user.daemon.key[4:]]
    for url in (
        "https://paddock.invalid",
        "http://127.0.0.1.invalid",
        "http://localhost@paddock.invalid",
    ):
        user.run("env", env=local | {"PADDOCK_URL": url}, status=3)


def test_an_operator_makes_a_key_and_sees_what_it_did(user, start_daemon):
    user.use_daemon(
        start_daemon(policies={"small": SMALL, "tenants": "finance: {policies: [small]}"})
    )
    follower = user.start("audit", "--follow", "--json", "--tenant", "finance")
    key = user.run("key", "create", "--tenant", "finance", "--name", "ci", "--expires", "2d").stdout
    tenant = {"PADDOCK_API_KEY": key}

    user.run("run", "-c", "1", env=tenant)

    assert "admin" in error_of(user.run("pool", env=tenant, status=3))
    event = next(e for e in map(json.loads, follower.stdout) if e["session"])
    follower.send_signal(signal.SIGINT)
    assert follower.wait() == 0
    assert (
        event["action"] in user.run("audit", "--session", event["session"], "--since", "1h").stdout
    )
    assert user.json("audit", "--since", "2999-01-01")["events"] == []
    [row] = csv.DictReader(
        user.run("usage", "--csv", "--by-day", "--tenant", "finance").stdout.splitlines()
    )
    assert (row["tenant"], row["sessions"], row["executions"]) == ("finance", "1", "1")
    assert re.search(r"finance +1 +1 ", user.run("usage").stdout)

    [listed] = [k for k in user.json("key")["keys"] if k["name"] == "ci"]
    assert listed["expires_at"] and key.strip() not in user.run("key", "list").stdout
    user.run("key", "revoke", listed["id"])
    user.run("sessions", env=tenant, status=3)
    assert re.search(r"\nsmall +\d +1 ", user.run("pool").stdout)
    assert "removed" in user.json("pool", "drain", "small")
    assert user.json("policy", "reload")["policies"] == 1


def test_policies_are_checked_and_explained_with_no_daemon(user):
    offline = {"PADDOCK_URL": NOWHERE}
    user.write("small.yaml", SMALL)
    user.write("other.yaml", SMALL)
    user.write("tenants.yaml", "finance: {policies: [small], limits: {sessions: 20}}")

    assert "other, small" in user.run("policy", "check", "data/tenants.yaml", env=offline).stdout
    explain = ["policy", "explain", "--policies", "data", "--tenant", "finance"]
    text = user.run(*explain, env=offline).stdout
    assert re.search(r"Live sessions +20\n.*Policy +small\n.*Memory +256 MiB", text, re.S)
    assert "small" in error_of(user.run(*explain, "other", status=2))
    user.write("other.yaml", SMALL + "limts: {}\n")
    assert re.search(
        "other.yaml:4.*limits", error_of(user.run("policy", "check", "data", status=2))
    )


@pytest.mark.parametrize(
    ("file", "meanings"),
    [
        ("policies/analysis.yaml", ["after its last use", "count towards", "as they were before"]),
        ("examples/policies/big-data.yaml", ["nothing is saved", "not encrypted", "loses the"]),
    ],
)
def test_explain_says_what_is_saved_and_what_a_crash_costs(user, file, meanings):
    user.write("only.yaml", (ROOT / file).read_text())
    sentences = user.run("policy", "explain", "--policies", "data").stdout.splitlines()[-3:]
    for sentence, meaning in zip(sentences, meanings, strict=True):
        assert meaning in sentence


def test_doctor_deep_passes_for_the_example_with_a_disk_workspace(user, start_daemon):
    example = (ROOT / "examples/policies/big-data.yaml").read_text()
    user.use_daemon(start_daemon({"big-data": example.replace(DEFAULT_IMAGE, IMAGE)}))

    report = user.json("doctor", "--deep", "--policies", user.daemon.policies)

    passed = {each["check"]: each["message"] for each in report["checks"] if each["status"] == "ok"}
    assert report["ok"] and passed.keys() >= {"memory", "recovery", "isolation"}
    assert "on a disk" in passed["workspace"]


def test_doctor_names_each_fix(user):
    user.write("lost.yaml", "image: paddock/absent:1\nruntime: absent\n")
    failing = {"PADDOCK_URL": NOWHERE}

    report = user.run("doctor", "--policies", "data", env=failing, status=1).stdout

    assert "agentctl image build --tag paddock/absent:1" in report and "daemon.json" in report
    assert "start one with `paddockd`" in report
    no_docker = failing | {"DOCKER_HOST": f"unix://{user.folder}/none.sock"}
    assert re.search(
        "failed +docker .*none.sock", user.run("doctor", env=no_docker, status=1).stdout
    )


@pytest.mark.docker
def test_doctor_says_when_the_oci_engine_would_help(start_daemon, agentctl):
    daemon = start_daemon({"busy": policy("{warm: 1}")})
    assert "--engine oci" not in agentctl("doctor", env=daemon.env).stdout
    with ThreadPoolExecutor(4) as threads:
        while daemon.pool("busy")["leases"]["cold"] < 20:
            list(threads.map(lambda _: daemon.open().end(), range(8)))
    advice = r"busy: 2\d of \d+ sessions waited for Docker .* --engine oci"
    assert re.search(advice, agentctl("doctor", env=daemon.env).stdout)


@pytest.mark.docker
def test_doctor_deep_proves_every_guard(user):
    report = user.json("doctor", "--deep", "--policy", "compute", "--policies", ROOT / "policies")

    passed = {check["check"] for check in report["checks"] if check["status"] == "ok"}
    assert report["ok"]
    assert passed >= {
        "docker",
        "image",
        "daemon",
        "key",
        "pool",
        "user",
        "privileges",
        "filesystem",
    }
    assert passed >= {
        "network",
        "supervisor",
        "workspace",
        "processes",
        "cpu",
        "memory",
        "isolation",
    }


def test_doctors_probes_fail_when_a_limit_is_looser_than_claimed(session):
    probes = (ROOT / "cli/doctor/probes.py").read_text()
    claimed = {
        "limits": {"pids": 8, "workspace_bytes": 1, "memory_bytes": 1, "cpus": 0.01},
        "datasets": ["/tmp"],
    }

    for probe in ("processes", "workspace", "memory", "cpu", "filesystem"):
        assert session.run(f"{probes}\n{probe}({claimed})")["error"]["name"] == "AssertionError"


def test_help_manual_and_completion_cover_every_command(user):
    overview = user.run("--help").stdout.split("Commands\n")[1].split("\n\n")[0]
    commands = re.findall(r"^  (\S+(?: \S+)?)  ", overview, re.M)
    manual = user.run("help", "--man").stdout.replace("\\-", "-")
    reference = (ROOT / "docs/cli.md").read_text()
    assert len(commands) > 20
    for command in commands:
        options = re.findall(
            r"^  (?:-\w, )?(--[\w-]+)", user.run(*command.split(), "--help").stdout, re.M
        )
        section = manual.split(f".SS \\&agentctl {command}")[1].split(".SS")[0]
        assert all(option in section for option in options) and f"`{command}" in reference

    def complete(*words):
        call = f"COMP_WORDS=(agentctl {' '.join(words)}); COMP_CWORD={len(words)}; _agentctl"
        script = user.run("help", "--bash-completion").stdout + call + '; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("po") == ["pool", "policy"] and complete("key", "re") == ["revoke"]
    assert complete("run", "x.py", "--up") == ["--upload"] and complete("sessions", "--a") == [
        "--all"
    ]


def test_the_demo_analyses_the_sample_data(user):
    charts = set(ROOT.glob("images/*_chart_*"))
    env = user.options({"PADDOCK_BIN": str(BIN), "PADDOCK_MODEL": "ollama"})[
        "env"
    ]  # no usable model

    done = subprocess.run([ROOT / "scripts/demo"], env=env, capture_output=True, text=True)

    made = set(ROOT.glob("images/*_chart_*")) - charts
    for chart in made:
        chart.unlink()
    assert "South grew most" in done.stdout and "as a script" in done.stderr, done.stderr
    assert len(made) == 1 and done.returncode == 0

    user.use_model("gemini").script[:] = [Reply("The agent answered.")]
    env = user.options({"PADDOCK_BIN": str(BIN)})["env"]
    assert (
        subprocess.check_output([ROOT / "scripts/demo"], env=env, text=True)
        == "The agent answered.\n"
    )


def test_image_build_finds_its_script_and_guest_under_the_prefix(tmp_path):
    for folder in ("bin", "libexec", "share/paddock/images"):
        (tmp_path / folder).mkdir(parents=True)
    command = [shutil.copy(BIN / "agentctl", tmp_path / "bin"), "image", "build", "--tag", "a b"]
    assert "came without" in subprocess.run(command, capture_output=True, text=True).stderr
    (guest := tmp_path / "libexec/paddock-guest").touch()
    (script := tmp_path / "share/paddock/images/build-image").write_text(
        '#!/bin/sh\nprintf "%s|" "$@"'
    )
    script.chmod(0o755)

    assert subprocess.check_output(command, text=True) == f"--guest|{guest}|--tag|a b|"
