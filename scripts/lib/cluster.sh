# shellcheck shell=bash
# Brings the test cluster up with both images, until the script ends. Source this after packages.sh.

# The programs of one build, with this host's libraries, so that a sanitized daemon can be tested.
daemon_image_build() {
    local bin=$1 root
    root=$(mktemp -d)
    install -D --target-directory "$root/usr/bin" "$bin/paddockd" "$bin/agentctl" /bin/cat
    ldd "$root"/usr/bin/* | grep -oP '\s\K/\S+' | sort -u | xargs cp --parents --target-directory "$root"
    chmod -R a+rX "$root"
    tar -C "$root" -c . | docker import --change 'ENV PATH=/usr/bin' - paddock/daemon:test >/dev/null
    rm -r "$root"
}

# cluster_start BIN
cluster_start() {
    install_packages iptables procps
    update_package_lists
    daemon_image_build "$1"
    say "Starting a two-node cluster"
    scripts/cluster down
    trap 'scripts/cluster down; docker rmi paddock/daemon:test >/dev/null' EXIT
    scripts/cluster up "${PADDOCK_TEST_IMAGE:-paddock/python:3.13}" paddock/daemon:test
}
