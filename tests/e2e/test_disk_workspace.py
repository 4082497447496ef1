"""`storage.workspace: disk`: files that are not memory, under a limit that is measured."""

import io
import json
import tarfile

import pytest
from guest import Guest
from harness import PLACES, ROOT, Daemon, docker, eventually, policy, refusal
from release import released

MIB = 1 << 20
DISK = "{workspace: disk}"
SMALL = policy(limits="{memory: 256MiB, workspace: 32MiB}", storage=DISK)
HELPERS = """
import mmap, os, time
kept = 7
def write(path, mib):
    with open(path, 'wb') as file:
        for _ in range(mib):
            file.write(bytes(1 << 20))
"""


@pytest.fixture(scope="module")
def disks(tmp_path_factory):
    dataset = tmp_path_factory.mktemp("dataset")
    dataset.chmod(0o755)
    (dataset / "large").write_bytes(bytes(40 * MIB))
    policies = {
        "small": SMALL + f"datasets: [{{host: {dataset}, at: /home/user/sets/one}}]\n",
        "roomy": policy(limits="{memory: 384MiB, workspace: 4GiB}", storage=DISK),
    }
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), policies)
    try:
        yield daemon.start()
    finally:
        daemon.close()


@pytest.fixture
def tight(disks):
    with disks.open(policy="small") as session:
        session.printed(HELPERS)
        yield session


def assert_full(execution, words="32 MiB (limits.workspace)"):
    assert execution["status"] == "error" and execution["state_kept"], execution
    assert words in execution["error"]["value"]


def test_duckdb_groups_a_csv_that_is_larger_than_memory(disks):
    rows, line = 1_000_000, "{:0100d},1\n"
    with disks.open(policy="roomy") as session:
        assert session.describe()["limits"]["workspace_on_disk"]
        blocks = (
            "".join(map(line.format, range(n % 4 * rows, (n % 4 + 1) * rows))).encode()
            for n in range(5)
        )
        assert session.put("big.csv", blocks)["size"] > 384 * MIB
        # Every group is different, so they do not fit in memory either.
        query = (
            "SELECT count(*), max(total) FROM (SELECT key, sum(n) AS total FROM read_csv('big.csv',"
            " columns={'key': 'text', 'n': 'int'}) GROUP BY key)"
        )
        session.printed("import duckdb")
        for source in ("duckdb", "duckdb.connect()"):
            assert session.printed(f"print({source}.sql({query!r}).fetchall())") == "[(4000000, 2)]"


@pytest.mark.parametrize(
    "code",
    [
        "write('a', 40)",
        "write('a', 20); write('b', 20)",
        "for n in range(300): write(f'a{n}', 1); time.sleep(0.01)\nassert False",
        "for n in range(9000): os.mkdir(f'a{n}')",
        "os.mkdir('a'); write('a/a', 20); os.chmod('a', 0); write('b', 20)",
        "write('a', 20); held = open('a'); os.remove('a'); write('b', 20)",
        "open('a', 'w').truncate(1 << 40)",
    ],
)
def test_a_cell_that_passes_the_limit_is_told_and_can_recover(tight, code):
    execution = tight.run(code)
    assert_full(execution)
    assert execution["error"]["name"] != "AssertionError"
    mend = "held = None; os.system('chmod -R u+rwx a*; rm -rf a* b'); write('c', 30); print(kept)"
    assert tight.printed(mend) == "7"


def test_what_is_not_the_workspace_s_own_does_not_count(tight):
    tight.printed("write('a', 20); os.link('a', 'b'); os.symlink('a', 'c'); write('/tmp/d', 15)")
    assert tight.printed("print(os.path.getsize('sets/one/large') >> 20)") == "40"
    tight.put("more", bytes(10 * MIB))


def test_a_deleted_file_that_is_only_mapped_counts(tight):
    assert_full(
        tight.run("""
import ctypes
write('a', 20)
with open('a') as file:
    ctypes.CDLL(None).mmap(None, ctypes.c_size_t(20 << 20), 1, 1, file.fileno(), ctypes.c_long(0))
os.remove('a')
write('b', 20)
""")
    )


def test_space_cannot_be_reserved_nor_the_cap_raised(tight):
    assert "not supported" in tight.printed("!fallocate --length 1M a 2>&1")
    assert "permitted" in tight.printed("!prlimit --fsize=1000: true 2>&1")
    tight.printed("os.posix_fallocate(os.open('b', os.O_RDWR | os.O_CREAT), 0, 10000)")


def test_a_background_writer_is_stopped_and_bash_can_clear_up(tight):
    writer = "for n in $(seq 60); do head -c 10M /dev/zero >a$n || break; sleep 0.1; done"
    tight.run(f"import subprocess; writer = subprocess.Popen(['bash', '-c', {writer!r}])")
    assert int(tight.run("writer.wait(); print(len(os.listdir()))")["stdout"]) < 30
    assert tight.run("rm a*; echo hello >b", language="bash")["status"] == "ok"
    assert tight.get("b") == b"hello\n"


SPARSE = "for n in range(100): open(f'a{n}', 'w').truncate(30 << 20)"
FILL = """
import mmap, os, time
for name in filter(lambda name: not os.stat(name).st_blocks, os.listdir()):
    with open(name, 'r+b') as file, mmap.mmap(file.fileno(), 0) as memory:
        memory.write(bytes(30 << 20))
    time.sleep(0.02)
"""


def test_what_no_cap_can_stop_is_killed_and_the_session_goes_on(tight):
    execution = tight.run(SPARSE + FILL)
    assert execution["status"] == "crashed" and "kept growing" in execution["error"]["value"]
    assert_full(tight.run("open('b', 'wb').write(bytes(2 << 20))"))
    assert tight.run("rm a*", language="bash")["status"] == "ok"
    tight.printed(HELPERS + "write('b', 30)")


def test_a_sandbox_that_keeps_running_away_is_ended(tight):
    tight.printed(SPARSE)
    for _ in range(2):
        assert tight.run(FILL)["status"] == "crashed"
    tight.submit(FILL)
    assert "kept growing" in eventually(lambda: tight.describe()["ended"])["message"]


def test_folders_too_deep_to_measure_count_as_full(tight):
    assert_full(tight.run("os.makedirs('/'.join('d' * 300))"), "256 deep")
    tight.printed("!rm -r d")
    tight.printed("write('a', 2)")


def test_a_session_that_was_saved_while_too_full_can_be_loaded():
    disk = ["--mount=type=volume,target=/home/user", f"--env=PADDOCK_DISK_LIMIT={32 * MIB}"]
    with Guest(workspace=disk) as first, Guest(workspace=disk) as second:
        overfill = "os.truncate('b', 30 << 20); mmap.mmap(b.fileno(), 0).write(bytes(30 << 20))"
        cell = first.start_cell(f"{HELPERS}write('a', 30); b = open('b', 'w+b'); {overfill}")
        assert cell.wait()["exception"]["kind"] == "disk_full"
        assert "error" not in second.load(first.save())
        assert second.printed("print(kept, os.path.getsize('b') >> 20)") == "7 30"
        assert second.start_cell("write('c', 1)").wait()["exception"]["kind"] == "disk_full"


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_that_cannot_fit_leaves_nothing(tight, chunked):
    tight.put("kept", bytes(30 * MIB))
    body = iter([bytes(MIB)] * 4) if chunked else bytes(4 * MIB)
    message = refusal(tight.http.put(tight.file_url("big"), content=body), 413)
    assert "MiB free of 32 MiB" in message and "limits.workspace" in message
    assert tight.printed("write('a', 1); print(sorted(os.listdir()))") == str(
        [*PLACES, "a", "data", "kept", "sets"]
    )


def test_an_archive_that_cannot_fit_is_refused(tight):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in "ab":
            member = tarfile.TarInfo(name)
            member.size = 20 * MIB
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    response = tight.http.put(f"{tight.url}/archives/in", content=packed.getvalue())
    assert "limits.workspace" in refusal(response, 413)


def test_the_floor_of_free_disk_is_kept(start_daemon):
    session = start_daemon({"small": SMALL}, args=["--disk-floor", "500TiB"]).open()
    assert "--disk-floor" in refusal(session.http.put(session.file_url("a"), content=b"x"), 413)
    assert_full(session.run(HELPERS + "write('a', 2)"), "--disk-floor")
    assert session.printed("os.remove('a'); print(kept)") == "7"


@pytest.mark.docker
def test_a_workspace_goes_with_its_sandbox_whatever_ends_that(start_daemon):
    daemon = start_daemon({"small": SMALL})
    ended, killed, kept = daemon.open(), daemon.open(), daemon.open()
    kept.put("a", b"mine")
    labels = docker("volume", "inspect", "--format", "{{json .Labels}}", *daemon.volumes())
    assert [json.loads(line)["paddock.purpose"] for line in labels.splitlines()] == [
        "workspace"
    ] * 3
    ended.end()
    eventually(lambda: len(daemon.volumes()) == 2, "the ended session's workspace to go")

    daemon.kill()
    docker("kill", killed.container)
    eventually(lambda: len(daemon.volumes()) == 1, "a workspace to go with no daemon")
    # As `docker rm` without --volumes can leave one.
    stray = [daemon.label, "paddock.purpose=workspace", "paddock.container=gone"]
    docker("volume", "create", *(f"--label={label}" for label in stray))
    daemon.start()
    eventually(lambda: len(daemon.volumes()) == 1, "the stray workspace to be swept")
    assert kept.get("a") == b"mine"
    docker("rm", "--force", kept.container)
    daemon.kill()
    daemon.start()
    eventually(lambda: not daemon.volumes(), "the last workspace to go")


def test_a_full_workspace_sleeps_with_no_volume_and_wakes(start_daemon):
    lasting = SMALL.replace(DISK, "{workspace: disk, keep: 1h}") + "python: {standby: true}"
    daemon = start_daemon({"lasting": lasting})
    session = daemon.open(name="mine")
    assert_full(session.run(HELPERS + "write('a', 20); write('b', 20)"))
    session.http.post(f"{session.url}/sleep").raise_for_status()
    eventually(lambda: not daemon.volumes(), "its workspace to go")
    assert session.printed("os.remove('b'); print(kept, os.path.getsize('a') >> 20)") == "7 20"


def test_a_kernel_from_a_snapshot_is_limited_too(start_daemon):
    daemon = start_daemon({"small": SMALL.replace("warm: 0", "warm: 1")}, snapshots=True)
    eventually(lambda: daemon.pool("small")["snapshot"]["in_use"], "the snapshot")
    assert_full(daemon.open().run(HELPERS + "write('a', 40)"))


def test_an_image_that_cannot_measure_is_refused(start_daemon):
    daemon = start_daemon({"old": policy(image=released().image, storage=DISK)}, ready=False)
    assert "agentctl image build" in refusal(daemon.http.post("/api/v1/sessions", json={}), 503)


def test_the_example_policy_is_explained(agentctl, tmp_path):
    example = (ROOT / "examples/policies/big-data.yaml").read_text()
    (tmp_path / "big.yaml").write_text(example + "  keep: 30d\npython: {standby: true}\n")
    (tmp_path / "tenants.yaml").write_text("acme: {policies: [big], limits: {storage: 5GiB}}")
    shown = agentctl("policy", "explain", "--policies", tmp_path, "--tenant", "acme").stdout
    for line in ("Saves in all 5 GiB", "Standby yes", "Keeps saves 30d", "20 GiB On disk yes"):
        assert line in " ".join(shown.split())


def test_the_doctor_proves_the_cap(agentctl, disks):
    report = agentctl("doctor", "--deep", "--policy", "small", env=disks.env).stdout
    assert "on a disk, the total is measured" in report
