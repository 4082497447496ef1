"""`agentctl run --script`."""

import signal
import subprocess

import pytest
from harness import BIN, eventually, policy


def script(user, *arguments, **options):
    return user.run("run", "--script", *arguments, **options)


def test_a_script_gets_its_arguments_input_and_files_and_gives_its_exit_code(user):
    code = """# coding: latin-1
import sys, helper, lib.deep
print(sys.argv, sys.stdin.read(), helper.x, lib.deep.x, open("data/blob", "rb").read(), "é")
print("note", file=sys.stderr)
exit(42)"""
    solve = user.write("solve.py", code.encode("latin-1"))
    user.write("lib/deep.py", "x = 2")
    beside = [solve, user.write("helper.py", "x = 1"), user.data / "lib"]
    files = [f"--file={path}" for path in beside] + ["--upload", user.write("blob", b"\xff\0")]
    done = script(user, *files, solve, "a b", "--", "--json", "", input="in\0put", status=42)
    assert done.stdout == "['solve.py', 'a b', '--json', ''] in\0put 1 2 b'\\xff\\x00' é\n"
    assert done.stderr == "note\n"


def test_the_code_may_be_an_option_or_standard_input_and_of_any_language(user):
    code = "import sys; print(sys.argv[1:], repr(sys.stdin.read())); 7"
    assert script(user, "-c", code, "x", input="y").stdout == "['x'] 'y'\n"
    assert script(user, "-", "x", input=code).stdout == "['x'] ''\n"
    assert script(user, "-l", "bash", "-c", "echo $1; exit 9", "x", status=9).stdout == "x\n"
    assert "1 passed" in script(user, "-l", "pytest", user.write("t.py", "def test(): 0")).stdout
    result = user.json("run", "--script", "-c", "print(1); exit(3)", status=3)
    assert (result["status"], result["stdout"]) == ("error", "1\n")


def test_a_terminal_gives_no_input(user):
    terminal = user.terminal("run", "--script", "-c", "input()")
    terminal.expect("EOFError")
    assert terminal.finish() == 1


def test_a_pipe_that_does_not_end_is_mentioned(user):
    command = [BIN / "agentctl", "run", "--script", "-c", "print(input())"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, **user.options({})) as process:
        assert b"</dev/null" in process.stderr.readline()
        assert process.communicate(b"late")[0] == b"late\n"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--timeout-ms", "300", "-c", "import time; time.sleep(99)"], 124, "its time limit"),
        (["--cpu-ms", "300", "-c", "while True: pass"], 124, "CPU time"),
        (["--memory-mb", "32", "-c", "b'x' * (99 << 20)"], 137, "memory limit"),
        (["-c", "import os; os.abort()"], 134, "signal 6"),
        (["-c", "print('x' * (2 << 20))"], 0, "limits.output"),
        ([], 2, "give the script"),
        (["missing.py"], 4, "missing.py"),
        (["--file", "missing.txt", "-c", ""], 2, "missing.txt"),
        (["-l", "cobol", "-c", ""], 2, "pytest"),
        (["--session", "work", "-c", ""], 2, "--session is for a cell"),
        (["--out", "here", "-c", ""], 2, "--out is for a cell"),
        (["-c", "", "\udcff"], 2, "argument 1 is not UTF-8"),
    ],
)
def test_whatever_else_happens_is_explained(user, arguments, status, words):
    assert words in script(user, *arguments, status=status).stderr


def test_a_script_s_options_are_refused_for_a_cell(user):
    assert "add --script" in user.run("run", "--cpu-ms", "1", "-c", "1", status=2).stderr
    assert "add --script" in user.run("run", user.write("a.py", ""), "x", status=2).stderr


def test_too_much_to_send_is_refused(user):
    five = "x" * (5 << 20)
    first, second = (f"--file={user.write(name, five)}" for name in "ab")
    assert "standard input may" in script(user, "-c", "", input=five * 2, status=5).stderr
    assert "files pass the limit" in script(user, first, second, "-c", "", status=5).stderr
    assert "limit is 8 MiB" in script(user, first, "-c", "", input=five, status=5).stderr
    assert script(user, "-c", "print(len(input()))", input="\1" * (5 << 20)).stdout == "5242880\n"


def test_it_queues_and_ctrl_c_frees_the_sandbox(user, start_daemon):
    daemon = start_daemon({"one": policy("{warm: 0, max: 1, wait: 0s}")})
    user.use_daemon(daemon)
    with daemon.open():
        assert "pool.max" in script(user, "-c", "", status=5).stderr
        process = user.start("run", "--script", "--wait-ms", "60000", "-c", "while True: pass")
        eventually(lambda: daemon.pool("one")["waiting"], "it to queue")
    eventually(lambda: daemon.http.get("/api/v1/sessions").json()["sessions"], "it to run")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    eventually(lambda: not daemon.containers(), "its sandbox to go")
