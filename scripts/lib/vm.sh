# shellcheck shell=bash disable=SC2154 # the caller sets `cache` and `work`
# The parts of scripts/test-vm. Each thing in the cache has a stamp of its inputs, and is made again
# only when they change.

tool_packages=("${build_packages[@]}" e2fsprogs qemu-system-x86)
system_packages=(
    apparmor crun curl dbus docker-cli docker.io jq linux-image-cloud-amd64 systemd-sysv udev uidmap
)

digest() { sha256sum | cut -c 1-16; }
is_current() { [[ -f $cache/$1.stamp && $(<"$cache/$1.stamp") == "$2" ]]; }

# bootstrap TARGET PACKAGE...: Debian 13, from the mirror that this host's apt uses.
bootstrap() {
    local mirror
    # shellcheck disable=SC2016 # the names are apt's
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    mmdebstrap --quiet --variant=minbase --include="${*:2}" \
        --dpkgopt='path-exclude=/usr/share/locale/*' \
        trixie "$1" "${mirror:-http://deb.debian.org/debian}"
}

# The compiler and qemu are Debian 13's, in a container, so the host needs neither.
make_tools() {
    tools=paddock/part:vm-tools-$(digest <<<"${tool_packages[*]}")
    ! docker image inspect "$tools" &>/dev/null || return 0
    say "Making a Debian 13 image with a compiler and qemu"
    bootstrap "$work/tools.tar" "${tool_packages[@]}"
    docker import "$work/tools.tar" "$tools" >/dev/null
    rm "$work/tools.tar"
}

in_tools() {
    local kvm=()
    [[ ! -c /dev/kvm ]] || kvm=(--device /dev/kvm)
    docker run --rm --interactive --init --network none --volume "$cache:$cache" "${kvm[@]}" \
        "$tools" nice -n "$(nice)" "$@"
}

# build_package FOLDER
build_package() {
    mkdir "$1" "$work/source"
    git ls-files -z --cached --others --exclude-standard |
        tar --create --null --ignore-failed-read --files-from - | tar --extract -C "$work/source"
    in_tools env -C "$work/source" sh -c 'cmake --preset release && cmake --build build --target package' \
        </dev/null >"$work/build.log" 2>&1 || fail "$(tail -n 40 "$work/build.log")"
    mv "$work"/source/build/paddock_*.deb "$1"
}

# make_system PACKAGE: the machine's files. They include what the package says it depends on, and
# no other library, so a dependency that it forgets fails the test.
make_system() {
    local dependencies stamp
    # The one with alternatives is met by systemd.
    mapfile -t dependencies < <(dpkg-deb --field "$1" Depends | tr , '\n' | awk '!/\|/ {print $1}')
    stamp=$(digest <<<"${system_packages[*]} ${dependencies[*]}")
    ! is_current system "$stamp" || return 0
    say "Making the machine's Debian 13"
    rm -rf --one-file-system "$cache"/{system,disk}.stamp "$cache/system"
    bootstrap "$cache/system" "${system_packages[@]}" "${dependencies[@]}"
    echo "$stamp" >"$cache/system.stamp"
}

# make_disk IMAGE
make_disk() {
    local root=$cache/system stamp
    stamp=$(docker image inspect --format '{{.Id}}' "$1" | cat - tests/vm/{load-image,check.service} | digest)
    ! is_current disk "$stamp" || return 0
    rm -f "$cache"/disk.{stamp,ext4}
    say "Loading $1 into the machine's Docker"
    docker save "$1" | unshare --mount --net --pid --fork --kill-child tests/vm/load-image "$root" "$1"
    say "Writing the machine's disk"
    echo paddock-vm >"$root/etc/hostname"
    echo '127.0.0.1 localhost paddock-vm' >"$root/etc/hosts"
    cp tests/vm/check.service "$root/etc/systemd/system"
    in_tools mkfs.ext4 -q -d "$root" "$cache/disk.ext4" 16G </dev/null >/dev/null
    echo "$stamp" >"$cache/disk.stamp"
}

# boot FOLDER: runs FOLDER/check in the machine and prints what it prints. The disk is not changed.
boot() {
    # Emulated, its clock counts instructions, so that a slow or busy host trips no timeout in it.
    local processor=(-accel tcg -cpu Westmere -icount shift=0)
    [[ ! -c /dev/kvm || -n ${PADDOCK_VM_EMULATE:-} ]] || processor=(-accel kvm -cpu host -smp 2)
    in_tools mkfs.ext4 -q -d "$1" "$work/payload.ext4" 64M </dev/null >/dev/null
    in_tools timeout 60m qemu-system-x86_64 "${processor[@]}" -m 6G \
        -nic none -display none -monitor none -no-reboot -snapshot \
        -drive "file=$cache/disk.ext4,format=raw,if=virtio" \
        -drive "file=$work/payload.ext4,format=raw,if=virtio" \
        -serial "file:$cache/console.log" -serial stdio \
        -kernel "$cache/system/vmlinuz" -initrd "$cache/system/initrd.img" \
        -append "root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off systemd.wants=check.service \
            systemd.journald.forward_to_console=1 systemd.show_status=0" </dev/null
}
