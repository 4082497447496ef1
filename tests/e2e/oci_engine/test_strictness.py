"""A sandbox of each runtime, beside one that Docker made from the same policy."""

import json
import platform
from contextlib import closing
from pathlib import Path

import oci
import pytest
import seccomp
from harness import Daemon, docker, policy

X86, X32_BIT = 0x40000003, 0x40000000
NATIVE = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}[platform.machine()]
# Every socket family and personality, and every flag of clone.
ARGUMENTS = [*range(64), *(1 << bit for bit in range(6, 34)), 0x20008, 0xFFFFFFFF]
MOUNTS = """
rows = [line.split() for line in open('/proc/self/mountinfo')]
print(__import__('json').dumps({row[4]: row[5].split(',') for row in rows}))
"""


@pytest.fixture(scope="module")
def on_docker(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("docker"), {"bare": policy()})
    daemon.on_oci = False
    with closing(daemon):
        yield daemon.start().open()


@pytest.fixture(scope="module", params=["crun", "runc"])
def direct(tmp_path_factory, request):
    daemon = Daemon(tmp_path_factory.mktemp("oci"), {"bare": policy(runtime=request.param)})
    with closing(daemon):
        yield daemon.start().open()


def inspected(session):
    return json.loads(docker("inspect", session.container))[0]


def allowed_calls(pid):
    program = seccomp.filter_of(pid)
    numbers = [(NATIVE, n) for n in range(600)] + [(NATIVE, X32_BIT | n) for n in range(600)]
    numbers += [(X86, n) for n in range(600)]
    calls = [(*number, argument) for number in numbers for argument in ARGUMENTS]
    return {call for call in calls if seccomp.allows(program, *call)}


def test_no_system_call_is_allowed_that_docker_denies(direct, on_docker):
    ours = allowed_calls(oci.guest_pid(direct.container))
    theirs = allowed_calls(inspected(on_docker)["State"]["Pid"])
    assert len({number for _, number, _ in ours}) > 200
    assert ours < theirs, sorted({number for _, number, _ in ours - theirs})
    assert {architecture for architecture, _, _ in ours} == {NATIVE}


def test_every_path_that_docker_hides_or_protects_is_so(direct, on_docker):
    ours, theirs = (json.loads(session.printed(MOUNTS)) for session in (direct, on_docker))
    host = inspected(on_docker)["HostConfig"]
    masked, protected = (set(host[key]) & set(theirs) for key in ("MaskedPaths", "ReadonlyPaths"))
    assert masked and protected and masked | protected <= set(ours)
    assert all("ro" in ours[path] for path in protected)
    for path in masked:
        shown = f"p = {path!r}; print(os.listdir(p) if os.path.isdir(p) else open(p).readlines())"
        assert direct.printed(f"import os; {shown}") == "[]"
    for path in {"/", "/sys", "/tmp", "/dev/shm", "/home/user", "/proc"}:
        assert set(theirs[path]) & {"ro", "nosuid", "nodev", "noexec"} <= set(ours[path]), path


def test_it_has_no_device_that_docker_lacks(direct, on_docker):
    listing = "!find /dev -type b -o -type c"
    assert set(direct.printed(listing).split()) <= set(on_docker.printed(listing).split())
    assert direct.printed("import pty; print(len(pty.openpty()))") == "2"
    rules = Path(f"/sys/fs/cgroup/devices{oci.CGROUP}/{direct.container}/devices.list")
    if rules.parents[2].exists():  # cgroup v2 has a BPF program instead
        theirs = on_docker.printed("!cat /sys/fs/cgroup/devices/devices.list")
        assert set(rules.read_text().splitlines()) <= set(theirs.splitlines())


@pytest.mark.parametrize(
    "code",
    [
        "!env | sort",
        "!grep -E '^(Uid|Gid|Cap|NoNew|Seccomp:|SigIgn|Umask)' /proc/1/status",
        "!grep -E 'core file|open files' /proc/1/limits; cat /proc/1/oom_score_adj",
        "!hostname; id; cat /etc/hosts /etc/resolv.conf; getent hosts localhost",
        "!cat /proc/sys/net/ipv4/ip_unprivileged_port_start",
        "!cd /opt/paddock; find bin kernels -type f -printf '%p %m %U %s %Ts\\n' | sort",
    ],
)
def test_code_finds_the_same_surroundings(direct, on_docker, code):
    assert direct.printed(code) == on_docker.printed(code)


def test_it_sees_only_its_own_cgroup(direct):
    assert direct.printed("!find /sys/fs/cgroup -name cgroup.procs -mindepth 3 2>/dev/null") == ""
    assert direct.printed("!find /sys/fs/cgroup -writable") == ""
