"""`agentctl run --language`."""

import signal

import pytest
from harness import DEFAULT_IMAGE
from release import SOURCE, DaemonOf, released


def bash(user, *arguments, **options):
    return user.run("run", "--policy", "small", "--language", "bash", *arguments, **options)


def test_bash_takes_uploads_and_input_and_its_files_are_fetched(user):
    source = user.write("a.txt", "from a file\n")
    code = "cat data/a.txt - | tee both.txt; echo note >&2"
    done = bash(user, "--upload", source, "--out", "got", "-c", code, input="from a pipe\n")
    assert done.stdout == (user.folder / "got/both.txt").read_text() == "from a file\nfrom a pipe\n"
    assert done.stderr == "note\nSaved got/both.txt\n"


def test_a_script_saved_on_windows_runs_as_a_clean_one(user):
    script = '\ufeff#!/bin/bash\nn=é\nif true; then\n  echo "[$n]"\nfi\n'
    assert bash(user, user.write("s.sh", script.replace("\n", "\r\n"))).stdout == "[é]\n"


@pytest.mark.parametrize(
    ("arguments", "exit_code", "status"),
    [
        (["-c", "true"], 0, "ok"),
        (["-c", "exit 3"], 1, "error"),
        (["--timeout-ms", "300", "-c", "sleep 60"], 124, "timeout"),
    ],
)
def test_the_exit_code_and_the_json_tell_how_bash_ended(user, arguments, exit_code, status):
    run = ["run", "-p", "small", "-l", "bash", *arguments]
    assert user.json(*run, status=exit_code)["status"] == status


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("bash", "echo begun; sleep 600"),
        ("python", "import time; print('begun', flush=True); time.sleep(600)"),
    ],
)
def test_ctrl_c_stops_the_language_that_runs(user, language, code):
    process = user.start("run", "-p", "small", "-l", language, "-c", code)
    assert process.stdout.readline() == "begun\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=20) == 130
    assert "KeyboardInterrupt" in process.stderr.read()


def test_an_unknown_language_is_refused_before_the_upload(user):
    with user.write("big", "").open("wb") as too_large:
        too_large.truncate(1 << 30)
    done = user.run("run", "-p", "small", "-l", "cobol", "-u", "data/big", "-c", "1", status=2)
    assert done.stderr == 'agentctl: Paddock runs python, bash and javascript, not "cobol"\n'


def test_allowed_imports_are_refused_where_they_would_limit_nothing(user):
    assert "only Python" in bash(user, "--allowed-imports", "math", "-c", "true", status=2).stderr


def test_an_extension_chooses_no_language(user):
    assert user.run("run", "-p", "small", user.write("sum.sh", "2 + 2")).stdout == "4\n"


@pytest.mark.docker
def test_a_released_daemon_runs_python_and_must_be_upgraded_for_more(user, tmp_path_factory):
    image = released().image
    policy = (SOURCE / "policies/compute.yaml").read_text().replace(DEFAULT_IMAGE, image)
    old = DaemonOf(released(), tmp_path_factory.mktemp("released"), {"small": policy})
    try:
        user.use_daemon(old.start())
        assert user.run("run", "-p", "small", "-c", "2 + 2").stdout == "4\n"
        assert "upgrade it" in bash(user, "-c", "true", status=2).stderr
    finally:
        old.close()
