"""The guest stops code short of the memory limit, where Linux would kill the wrong processes.

Docker does not set memory.oom.group, so a file stands in for it. Linux's own count of kills then
tells whether a node that has the setting would have ended the container."""

import json
from pathlib import Path

import pytest
from guest import memory
from pod import Pod, load_script

PROBES = Path(__file__).parents[2] / "cli/doctor/probes.py"
# At a pace that leaves the guest time even on a crowded host.
GROW = "import time\nheld = []\nwhile True: held.append(b'x' * (1 << 20)); time.sleep(0.002)"
FILL = (
    "import time\nwith open('big', 'wb', 0) as file:\n"
    "    while True: file.write(bytes(1 << 20)); time.sleep(0.002)"
)


def kills_by_linux(pod):
    files = "/sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control"
    return int(pod.shell(f"grep -hs '^oom_kill ' {files} || true").split()[1])


@pytest.fixture(scope="module")
def as_a_group(tmp_path_factory):
    setting = tmp_path_factory.mktemp("cgroup") / "memory.oom.group"
    setting.write_text("1\n")
    setting.chmod(0o644)
    return [f"--volume={setting}:/sys/fs/cgroup/memory.oom.group:ro"]


@pytest.fixture(scope="module", params=["killed as a group", "a score of 999"])
def pod(request, as_a_group):
    options = {"score": as_a_group} if "group" in request.param else {}
    with Pod({"standby": True}, memory=memory(160), **options) as started:
        started.printed("kept = 42")
        yield started
        assert kills_by_linux(started) == 0


def test_a_growing_kernel_is_rolled_back(pod):
    assert pod.ask("pause") == {}
    pod.ask("ping")
    assert pod.ask("resume") == {}
    reply = pod.start_cell(GROW).wait()
    assert (reply["status"], reply["rolled_back"]) == ("out_of_memory", True)
    assert pod.printed("print(kept)") == "42"


def test_files_count_and_can_be_deleted_afterwards(pod):
    reply = pod.start_cell(FILL).wait()
    assert (reply["status"], reply["rolled_back"]) == ("out_of_memory", True)
    assert pod.printed("import os; os.remove('big'); print(kept)") == "42"


def test_a_growing_command_or_child_is_stopped_and_the_kernel_lives(pod):
    assert pod.ask("command.start", argv=["python", "-c", GROW])["out_of_memory"]
    code = f"import subprocess; subprocess.run(['python', '-c', {GROW!r}])"
    reply = pod.start_cell(code).wait()
    assert (reply["status"], reply["child_starved"]) == ("ok", True)


def test_an_upload_is_refused_before_it_would_cost_a_kernel(pod):
    upload = pod.open("file.write", path="big").write(bytes(160 << 20)).end()
    assert upload.wait()["error"]["code"] == "too_large"
    assert pod.start_cell("kept").wait()["state_lost"] is None


def test_a_program_s_small_process_is_chosen_before_the_guest():
    with Pod(memory=memory(160)) as pod:
        load_script(pod, "while printf '%1048576s' >>big; do :; done")
        assert pod.open("program.run").end().wait()["status"] == "out_of_memory"
        assert kills_by_linux(pod) == 0


def test_the_doctor_names_the_setting_only_where_it_is_needed(pod):
    code = f"exec({json.dumps(PROBES.read_text() + 'memory_guard({})')}, {{}})"
    exception = pod.start_cell(code).wait()["exception"]
    if "oom.group" in pod.options["score"][0]:
        assert "singleProcessOOMKill" in exception["value"]
    else:
        assert exception is None
