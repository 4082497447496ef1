# shellcheck shell=bash
# A root for --engine oci that lasts as long as the script. Source this after packages.sh.

# oci_prepare BIN: sets PADDOCK_TEST_OCI_ROOT, unless that is set, and unpacks the image there.
oci_prepare() {
    ((EUID == 0)) || fail "The OCI engine needs root here; run this with sudo."
    command -v crun >/dev/null || install_packages crun
    if [[ -z ${PADDOCK_TEST_OCI_ROOT:-} ]]; then
        PADDOCK_TEST_OCI_ROOT=$(mktemp -d "$PWD/build/oci.XXXXXX")
        trap 'rm -rf --one-file-system "$PADDOCK_TEST_OCI_ROOT"' EXIT
    fi
    export PADDOCK_TEST_OCI_ROOT
    say "Unpacking the image"
    PADDOCK_BIN=$1 PADDOCK_TEST_ENGINE=oci PYTHONPATH=tests/e2e "${2:-build/venv/bin/python}" -c '
import contextlib, harness, pathlib, tempfile
with tempfile.TemporaryDirectory() as folder:
    with contextlib.closing(harness.Daemon(pathlib.Path(folder), {"p": harness.policy()})) as daemon:
        harness.eventually(daemon.start(ready=False).is_ready, "the image", timeout=900)'
}

# Prints a PATH that has runc, and no crun.
only_runc() {
    mkdir -p "$PADDOCK_TEST_OCI_ROOT/path"
    ln -sf "$(PATH=$PATH:/usr/sbin command -v runc)" "$PADDOCK_TEST_OCI_ROOT/path"
    echo "$PADDOCK_TEST_OCI_ROOT/path"
}
