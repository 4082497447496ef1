"""What the guest does for itself in a Kubernetes pod, which Docker imitates here."""

import subprocess

import pytest
from guest import new_name, run_command
from harness import docker, eventually
from pod import CONNECT, OPEN_FILES, PROCESS_LIMIT, Pod, lacking, load_script

FORGERIES = r"""
import ctypes, fcntl, os, signal, struct, time
libc = ctypes.CDLL(None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
def details(code):
    return struct.pack('iii', signal.SIGTERM, 0, code).ljust(128, b'\0')
def attempt():
    folder = os.open('/proc/1', os.O_RDONLY)
    for handle in folder, libc.syscall(434, 1, 0), libc.syscall(434, 1, os.O_EXCL):  # pidfd_open
        for info in None, details(0), details(-1):
            for flags in range(5):
                libc.syscall(424, handle, signal.SIGTERM, info, flags)  # pidfd_send_signal
                time.sleep(0.002)  # so that no two merge
    for number in range(1, 65):
        os.kill(1, number)
        libc.sigqueue(1, number, 0)
        libc.tgkill(1, 1, number)
        if number != signal.SIGTERM: libc.syscall(424, folder, number, None, 0)
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, 1)
    fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGTERM)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    os.write(writer, b'x')
attempt()
while libc.sigqueue(os.getpid(), signal.SIGRTMIN, 0) == 0: pass  # Linux now forgets senders
attempt()
"""


@pytest.fixture(scope="module")
def pod():
    with Pod() as started:
        yield started


def test_the_relay_announces_that_it_was_accepted_and_reads_the_cpu_time():
    with Pod(ready=False) as pod:
        pod.ask("context.ready")
        before = pod.ask("usage")["cpu_us"]
        between = int(docker("exec", pod.container, CONNECT, "--cpu"))
        assert 0 < before <= between <= pod.ask("usage")["cpu_us"]  # and it is still connected
        assert pod.lease().shell(f"{CONNECT} --announce 2>&1 || true").startswith("cannot connect")
        command = pod.exec_command(CONNECT, "--announce")
        done = subprocess.run(command, input=b"", capture_output=True, timeout=120)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"connected\n")


def test_user_code_has_the_limits_and_none_of_the_variables(pod):
    limits = pod.shell("ulimit -Hu; ulimit -Su; ulimit -Hn; ulimit -Hc").split()
    assert limits == [str(PROCESS_LIMIT), str(PROCESS_LIMIT), str(OPEN_FILES), "0"]
    for environment in pod.shell("env"), pod.printed("import os; print(os.environ)"):
        for name in "KUBERNETES_", "PROCESS_LIMIT", "OPEN_FILES", "GUARD_NETWORK":
            assert name not in environment


def test_at_the_limit_of_processes_replies_are_true_and_a_relay_still_starts():
    with Pod() as pod:
        fill = "import subprocess\nwhile True: subprocess.Popen(['sleep', '99'])"
        exception = pod.start_cell(fill).wait()["exception"]
        assert exception["kind"] == "too_many_processes"
        assert "limit of processes" in pod.ask("command.start", argv=["true"])["error"]["message"]
        assert int(docker("exec", pod.container, CONNECT, "--cpu")) > 0
        assert "error" not in pod.ask("context.restart")
        assert pod.shell("echo room") == "room"


@pytest.mark.parametrize("value", ["0", "many", "9" * 18])
def test_an_unusable_limit_is_named(value):
    command = run_command(new_name(), limit=[f"--env=PADDOCK_OPEN_FILES={value}"])
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and f'PADDOCK_OPEN_FILES is "{value}"' in done.stderr


def test_only_a_sigterm_from_outside_ends_it():
    with Pod() as pod:
        pod.printed(FORGERIES)
        assert pod.ask("ping") == {}
        docker("kill", "--signal=TERM", pod.container)
        assert pod.log.wait(60) == 143


def test_no_output_reaches_the_guest_s_own(pod):
    """Pod checks its log as it ends."""
    attempts = "for fd in /proc/{1,$PPID}/fd/{1,2} /dev/console; do echo leak >$fd; done; true"
    assert pod.shell(f"exec 2>&1; set +e; {attempts}").count("\n") == 4


def test_the_relay_outlasts_whatever_is_done_to_every_process(pod):
    assert pod.ask("pause") == pod.ask("ping") == pod.ask("resume") == {}
    for script in "kill -9 $PPID; sleep 99", "kill -9 -1", "kill -STOP -1; kill -CONT -1":
        pod.ask("command.start", argv=["bash", "-c", script])
    eventually(lambda: pod.start_cell("pass").wait()["status"] == "ok")
    assert pod.start_cell("while True: pass", timeout_ms=50).wait()["status"] == "timeout"
    assert "error" not in pod.ask("context.restart")
    assert pod.save().reply["has_processes"] is False


def test_with_landlock_s_scopes_user_code_cannot_signal_the_relay(pod):
    if int(pod.printed("import ctypes; print(ctypes.CDLL(None).syscall(444, None, 0, 1))")) < 6:
        pytest.skip("Linux is older than 6.12")
    assert "not permitted" in pod.shell("pkill -9 --exact connect 2>&1 || true")


def run_case(pod, *arguments):
    case = pod.open("program.run", args=arguments, timeout_ms=60_000, output_limit=4096).end()
    assert case.wait().get("status") == "ok", (case.reply, case.errors)
    return case.output.decode().split()


@pytest.mark.parametrize("landlock", [True, False], ids=["with Landlock", "without"])
def test_a_program_s_cases_start_afresh_beside_the_relay(landlock, tmp_path):
    with Pod(profile=[] if landlock else lacking(tmp_path, "landlock_create_ruleset")) as pod:
        load_script(
            pod,
            "find ~ /tmp /dev/shm -name left; ps -eo comm=; touch {~,/tmp,/dev/shm}/left\n"
            "hop() { hop & }; hop >&- 2>&-; setsid sleep 99 >&- 2>&- &\n"
            '[ -z "$1" ] || kill -9 -1; true',
        )
        first = run_case(pod)
        assert first == ["guest", "connect", "keeper", "bash", "ps"]
        assert run_case(pod) == first
        pod.open("program.run", args=["kill"]).end().wait()
        assert run_case(pod) == first


FORKED_CASE = """
import os, resource, subprocess, sys
print(hash("a"), *resource.getrlimit(resource.RLIMIT_NPROC))
print(subprocess.getoutput("exec ps -eo comm="))
subprocess.run("setsid sleep 99 >&- 2>&- &", shell=True)
assert b"main.py" in open(f"/proc/{os.getppid()}/cmdline", "rb").read()
if sys.argv[1:]:
    os.kill(os.getppid(), 9)
"""


@pytest.mark.parametrize("landlock", [True, False], ids=["with Landlock", "without"])
def test_a_fork_server_serves_beside_the_relay(landlock, tmp_path):
    with Pod(profile=[] if landlock else lacking(tmp_path, "landlock_create_ruleset")) as pod:
        load_script(pod, FORKED_CASE, "python", cases=4)
        first = run_case(pod)
        assert first[1:] == [str(PROCESS_LIMIT)] * 2 + [
            "guest",
            "connect",
            "keeper",
            "python",
            "ps",
        ]
        assert run_case(pod)[1:] == first[1:]
        pod.open("program.run", args=["kill"]).end().wait()
        seed, *rest = run_case(pod)
        assert seed != first[0] and rest == first[1:]


def test_a_session_moves_between_users_whose_homes_are_root_s(pod):
    pod.shell(
        "git init -q; echo a >a; git add a; git -c user.name=n -c user.email=e commit -qm first\n"
        "mkdir -p one/two; touch one/file; python -c \"import os; os.rename('one/file', 'file')\""
    )
    pod.printed("kept = 42")
    archive = pod.open("archive.read", path="/home/user")
    assert archive.wait() == {}
    with Pod() as other:
        assert other.load(pod.save())["contexts"][0]["variables"] == "kept"
        assert other.printed("print(kept)") == "42"
        other.shell("rm a")
        unpacked = other.open("archive.write", path="/home/user").write(archive.output).end()
        assert "error" not in unpacked.wait()
        assert other.shell("whoami; git log --format=%s; cat a").split() == ["user", "first", "a"]


WHEEL = """
import zipfile
with zipfile.ZipFile('/tmp/tiny-1-py3-none-any.whl', 'w') as wheel:
    wheel.writestr('tiny.py', 'answer = 42')
    wheel.writestr('tiny-1.dist-info/METADATA', 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1')
    wheel.writestr('tiny-1.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true')
    wheel.writestr('tiny-1.dist-info/RECORD', '')
"""


@pytest.mark.slow
def test_a_workspace_on_disk_is_limited_and_takes_packages(tmp_path):
    tmp_path.chmod(0o777)
    disk = [f"--volume={tmp_path}:/home/user", f"--env=PADDOCK_DISK_LIMIT={8 << 20}"]
    with Pod(workspace=disk) as pod:
        pod.printed(WHEEL)
        pod.shell("pip install --user --no-index /tmp/*.whl")
        assert pod.shell("python -c 'import tiny; print(tiny.answer)'") == "42"
        fill = "for name in 'abc': open(name, 'wb').write(bytes(4 << 20))"
        assert pod.start_cell(fill).wait()["exception"]["kind"] == "disk_full"
        pod.shell("rm -rf a b c .local")
        pod.save()
        load_script(pod, "ls -A; touch left")
        assert run_case(pod) == run_case(pod)


@pytest.mark.slow
def test_the_first_kernel_waits_to_be_told_its_snapshot(tmp_path):
    tmp_path.chmod(0o777)
    folder = "/opt/paddock/snapshot"
    with Pod(folder=[f"--volume={tmp_path}:/tmp/made"]) as maker:
        maker.shell("umask 027; python -P -m paddock_snapshot /tmp/made/node-1")
    assert (tmp_path / "node-1").stat().st_mode & 0o777 == 0o640
    given = [f"--volume={tmp_path}:{folder}:ro", f"--env=PADDOCK_SNAPSHOT_FOLDER={folder}"]
    with Pod(ready=False, folder=given) as pod:
        for name in "../snapshot/node-1", "", 7:
            assert pod.ask("context.ready", snapshot=name)["error"]["code"] == "invalid_request"
        assert "keeper" not in docker("top", pod.container, "-o", "pid,comm")
        ready = pod.ask("context.ready", snapshot="node-1")
        assert ready["context"]["kernel"]["start"] == "snapshot"
        code = "import getpass, os; print(os.getuid(), getpass.getuser())"
        assert pod.lease().printed(code) == f"{pod.uid} user"
        assert pod.ask("context.restart")["context"]["kernel"]["start"] == "snapshot"
    with Pod(folder=given) as pod:
        kernel = pod.greeting["context"]["kernel"]
        assert (kernel["start"], kernel["snapshot_problem"]) == ("import", None)
