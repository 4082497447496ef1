"""Kernels: one protocol for all of them, and a guest that finds them by folder."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from guest import Guest, new_name, run_command
from harness import ROOT, eventually

HERE = Path(__file__).parent
KERNELS = ROOT / "images" / "kernels"
LANGUAGES = sorted(folder.name for folder in KERNELS.iterdir())


def manifest(language):
    return json.loads((KERNELS / language / "kernel.json").read_text())


def samples(language):
    return tomllib.loads((HERE / "kernel_samples" / f"{language}.toml").read_text())


def with_kernels(folder, **manifests):
    """Options that put these languages in place of the image's."""
    folder.chmod(0o755)
    for name, fields in manifests.items():
        (folder / name).mkdir()
        (folder / name / "kernel.json").write_text(json.dumps(fields))
    return [f"--volume={folder}:/opt/paddock/kernels:ro"]


@pytest.fixture(scope="module")
def guest():
    with Guest() as started:
        yield started


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_kernel_conforms_to_the_protocol(guest, language):
    script = (HERE / "kernel_conformance.py").read_text()
    argv = ["python", "-c", script, language, json.dumps(samples(language))]
    command = guest.open("command.start", argv=argv)
    command.wait()
    assert command.output == b"conforms\n", command.errors.decode()


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_reply_has_its_language_s_wording_only_when_there_is_something_to_explain(
    guest, language
):
    context = "default" if manifest(language).get("default") else language
    wording = manifest(language)["wording"]

    def run(sample, **fields):
        return guest.start_cell(samples(language)[sample], context=context, **fields).wait()

    def kernel_pid():
        return guest.shell(f"pgrep -xf '{' '.join(manifest(language)['command'])}' || true")

    assert "wording" not in run("remember_42")
    failed = run("fail")
    assert (failed["exception"]["kind"], failed["wording"]) == ("other", wording)
    stopped = run("print_then_loop", timeout_ms=100)
    assert (stopped["status"], stopped["wording"]) == ("timeout", wording)
    killed = kernel_pid()
    guest.shell(f"kill -9 {killed}")
    eventually(lambda: kernel_pid() not in ("", killed), "a new kernel")
    after = run("remember_42")
    assert (after["status"], after["state_lost"], after["wording"]) == ("ok", "crashed", wording)


def test_the_languages_are_listed_and_no_other_is_accepted(guest):
    listed = guest.ask("context.ready")["languages"]
    assert (listed[0], sorted(listed)) == ("python", LANGUAGES)
    assert guest.ask("status")["languages"] == listed
    error = guest.ask("context.create", context="c", language="../bin")["error"]
    assert error["code"] == "unsupported" and '"bash"' in error["message"]


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("bytearray(1 << 50)", "out_of_memory"),
        ("import numpy; numpy.ones(1 << 47)", "out_of_memory"),
        (
            "class OutOfMemoryException(Exception): pass\nraise OutOfMemoryException",
            "out_of_memory",
        ),
        ("import os; os.write(os.open('/dev/full', os.O_WRONLY), b'1')", "disk_full"),
        ("raise RuntimeError('IO Error: No space left on device')", "disk_full"),
        ("raise BlockingIOError(11, 'Resource temporarily unavailable')", "too_many_processes"),
        ('raise RuntimeError("can\'t start new thread")', "too_many_processes"),
        ("open('missing')", "other"),
        ("raise ValueError('MemoryError')", "other"),
    ],
)
def test_python_classifies_its_errors(guest, code, kind):
    assert guest.start_cell(code).wait()["exception"]["kind"] == kind


def test_a_folder_is_all_that_a_language_needs_and_its_failure_is_its_own(tmp_path):
    broken = manifest("bash") | {"command": ["sh", "-c", "echo no such luck >&2"]}
    kernels = with_kernels(tmp_path, python=manifest("python"), ash=manifest("bash"), zed=broken)
    with Guest(kernels=kernels, snapshot=["--env=PADDOCK_SNAPSHOT=/absent"]) as guest:
        assert guest.ask("context.ready")["languages"] == ["python", "ash", "zed"]
        assert guest.printed("echo $((6 * 7))", context="ash") == "42"
        assert guest.ask("context.ready", context="bash")["error"]["code"] == "not_found"
        assert "no such luck" in guest.ask("context.ready", context="zed")["error"]["message"]
        assert guest.shell("echo $PADDOCK_SNAPSHOT") == "/absent"


def test_python_s_failed_start_turns_its_snapshot_off(tmp_path):
    script = '[ -z "$PADDOCK_SNAPSHOT" ] && exec python -P -m paddock_kernel'
    kernels = with_kernels(tmp_path, python=manifest("python") | {"command": ["sh", "-c", script]})
    with Guest(kernels=kernels, snapshot=["--env=PADDOCK_SNAPSHOT=/absent"]) as guest:
        assert "died" in guest.ask("context.ready")["context"]["kernel"]["snapshot_problem"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"version": 2}, '"version" must be 1'),
        ({"command": [1]}, '"command" must be a list of strings'),
        ({"wording": {"title": "Python"}}, "timeout"),
        ({"snapshto": True}, "snapshto"),
        ({"default": False}, "no default language"),
    ],
)
def test_an_unusable_manifest_stops_the_guest(tmp_path, fields, words):
    kernels = with_kernels(tmp_path, python=manifest("python") | fields)
    done = subprocess.run(
        run_command(new_name(), kernels=kernels), input="", capture_output=True, text=True
    )
    assert done.returncode == 1 and words in done.stderr
