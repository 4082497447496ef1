"""Runs the JavaScript package's own tests, on what `npm pack` would publish."""

import shutil
import subprocess

from harness import ROOT, SHIPPED
from manual import snippet

PACKAGE = ROOT / "clients" / "js"


def test_the_packed_package_passes_its_tests(start_daemon, tmp_path):
    daemon = start_daemon(SHIPPED)

    def run(*command):
        env = {**daemon.env, "npm_config_cache": str(tmp_path / "cache")}
        env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "package.json").write_text("{}")
    archive = run("npm", "pack", "--silent", PACKAGE).strip()
    run("npm", "install", "--no-audit", "--no-fund", f"./{archive}")
    tests = [shutil.copy(test, tmp_path) for test in (PACKAGE / "test").glob("*.test.mjs")]
    assert "\n# fail 0\n" in run("node", "--test", "--test-reporter=tap", *tests)
    assert run("node", "--input-type=module", "-e", snippet("JavaScript")).strip() == "42"
