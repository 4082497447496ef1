"""Every route, field, flag and policy key of the last release is still there."""

import contextlib
import re
import subprocess

import pytest
import surface
from harness import ROOT, policy
from release import CURRENT, SOURCE, Build, DaemonOf, released

pytestmark = pytest.mark.docker


@contextlib.contextmanager
def serving(build, folder):
    daemon = DaemonOf(build, folder, {"plain": policy(image=build.image)}, snapshots=False)
    with contextlib.closing(daemon):
        yield daemon.start()


def offered_by(daemon):
    return {
        *surface.flags(daemon.build),
        *surface.routes(daemon),
        *surface.described(daemon),
        *surface.replies(daemon),
    }


@pytest.fixture(scope="module")
def promised(tmp_path_factory):
    """What the release offers, and what its agentctl prints."""
    folder = tmp_path_factory.mktemp("released")
    with serving(released(), folder) as daemon:
        return offered_by(daemon), surface.printed(released(), daemon, folder)


def test_nothing_has_gone(promised, tmp_path):
    offered, printed = promised
    with serving(CURRENT, tmp_path) as daemon:
        assert sorted(offered - offered_by(daemon)) == []
        for agentctl in (CURRENT, released()):
            assert sorted(printed - surface.printed(agentctl, daemon, tmp_path)) == [], agentctl


def test_every_policy_and_tenant_key_means_what_it_did(tmp_path):
    assert surface.policy_keys(released(), tmp_path) <= surface.policy_keys(CURRENT, tmp_path)


def test_the_check_sees_all_of_the_release(promised):
    offered, printed = promised
    assert {" ".join(route) for route in surface.released_routes()} <= offered
    assert all("status 0" in line for line in printed)
    refused = {line.partition(" .")[0] for line in offered if re.match(r"\w+ /\S* [45]\d\d", line)}
    assert {line.strip().removesuffix("  map") for line in refused} == {
        "POST /api/v1/sessions/{id}/executions 400",
        "POST /filesystem.Filesystem/Stat 404",
        "GET /sandboxes/{id} 404",
    }
    for file, keys in {
        "policy_file.c": surface.EVERY_POLICY_KEY,
        "tenants_file.c": surface.EVERY_TENANT_KEY,
    }.items():
        table = (SOURCE / "manager/policy" / file).read_text()
        in_table = set(re.findall(r'\{(?:\.key = )?"(\w+)",\s+(?:\.read = )?field_', table))
        assert in_table == {
            path.rpartition(".")[2].strip("[]") for path, _ in surface.leaves(keys)
        } - {""}


@pytest.mark.slow
def test_the_check_fails_on_a_build_that_renames_things(promised, tmp_path):
    renamed = {
        "/interrupt": "POST /api/v1/sessions/{id}/interrupt",
        "Process/CloseStdin": "POST /process.Process/CloseStdin",
        "execution_count": "POST /api/v1/run 200 .execution_count",
        "diskSizeMB": "GET /sandboxes/{id} 200 .diskSizeMB",
        "timeout_s": "tool run_python_code .inputSchema.properties.timeout_s",
        "overcommit": "paddockd --overcommit VALUE",
        "by-day": "agentctl usage --by-day",
        "cpu_per_day": None,
    }
    mutant = Build(tmp_path / "bin", released().image)
    mutant.bin.mkdir()
    for program in ("paddockd", "agentctl"):
        code = (released().bin / program).read_bytes()
        for name in renamed:
            code = code.replace(f"{name}\0".encode(), f"{name[:-1]}Z\0".encode())
        (mutant.bin / program).write_bytes(code)
        (mutant.bin / program).chmod(0o755)

    with serving(mutant, tmp_path) as daemon:
        assert set(filter(None, renamed.values())) <= promised[0] - offered_by(daemon)
    with pytest.raises(AssertionError, match='unknown key "cpu_per_day"'):
        surface.policy_keys(mutant, tmp_path)


def test_a_shallow_clone_fetches_the_release_or_says_why_it_cannot(tmp_path):
    def git(*words, cwd):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *author, *words], cwd=cwd, text=True).strip()

    origin, clone = tmp_path / "origin", tmp_path / "clone"
    (origin / "tests").mkdir(parents=True)
    (origin / "scripts").symlink_to(ROOT / "scripts")
    (origin / "released").touch()
    git("init", "--quiet", cwd=origin)
    git("add", "released", cwd=origin)
    git("commit", "--quiet", "--message=Release", cwd=origin)
    (origin / "tests/released-commit").write_text(git("rev-parse", "HEAD", cwd=origin))
    git("add", ".", cwd=origin)
    git("commit", "--quiet", "--message=Go on", cwd=origin)
    git("clone", "--quiet", "--depth=1", origin.as_uri(), clone, cwd=tmp_path)

    def build():
        return subprocess.run([clone / "scripts/build-released"], capture_output=True, text=True)

    origin.rename(tmp_path / "away")
    refused = build()
    assert refused.returncode == 1 and "git fetch --unshallow" in refused.stderr
    (tmp_path / "away").rename(origin)
    build()  # which stops at the missing CMakeLists.txt
    assert (clone / "build/released/source/released").exists()
