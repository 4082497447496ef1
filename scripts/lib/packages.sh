# shellcheck shell=bash
# Installs what the scripts need. Source this from the top of the checkout.

build_packages=(
    build-essential cmake file ninja-build pkg-config python3 python3-pip ripgrep
    libarchive-dev libc-ares-dev libcmark-gfm-dev libcmark-gfm-extensions-dev libcsv-dev
    libcurl4-openssl-dev
    libedit-dev libevent-dev libjansson-dev libmicrohttpd-dev libpsl-dev libseccomp-dev libsodium-dev
    libsqlite3-dev libssl-dev libutf8proc-dev libwslay-dev libyaml-dev libzstd-dev uthash-dev
    zlib1g-dev
)
test_packages=(
    clang clang-format clang-tidy crun git iproute2 libclang-rt-dev libcmocka-dev node-typescript
    openssl python3-venv shellcheck
)

os_release=/etc/os-release

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf '%s\n' "$*" >&2 && exit 1; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

is_ubuntu() { grep -qE '^ID(_LIKE)?=.*ubuntu' "$os_release"; }

# A broken third-party source must not stop packages that come from the distribution.
update_package_lists() {
    [[ -n ${lists_are_fresh:-} ]] || as_root apt-get update -qq || true
    lists_are_fresh=yes
}

install_packages() {
    local missing=() package
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || command -v sudo >/dev/null || fail "As root, run: apt-get install ${missing[*]}"
    say "Installing ${missing[*]}"
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-remove --no-install-recommends "${missing[@]}" >/dev/null ||
        fail "apt could not install: ${missing[*]}"
}

# For hosts without apt. An argument is a program, a pkg-config module (lib:) or a header (.h).
require() {
    local missing=() need
    for need in "$@"; do
        case $need in
        lib:*) pkg-config --exists "${need#lib:}" ;;
        *.h) cc -E -include "$need" - </dev/null ;;
        *) command -v "$need" ;;
        esac >/dev/null 2>&1 || missing+=("${need#lib:}")
    done
    ((${#missing[@]} == 0)) ||
        fail "Install these with your package manager (libraries with their headers): ${missing[*]}"
}

need_build_packages() {
    if command -v apt-get >/dev/null; then
        local packages=("${build_packages[@]}")
        # Only a Debian host makes the image's base from its own mirror.
        if grep -qx ID=debian "$os_release"; then packages+=(mmdebstrap); fi
        install_packages "${packages[@]}"
    else
        require cc cmake ninja pkg-config python3 rg csv.h uthash.h wslay/wslay.h \
            lib:{libarchive,libcmark-gfm,libcurl,libedit,libevent,jansson,libmicrohttpd,libseccomp} \
            lib:{libcares,libpsl,openssl,libsodium,sqlite3,libutf8proc,yaml-0.1,zlib,libzstd}
    fi
}

need_test_packages() {
    need_build_packages
    if command -v apt-get >/dev/null; then
        local packages=("${test_packages[@]}")
        # Node often comes from elsewhere, and then conflicts with the distribution's npm.
        command -v npm >/dev/null || packages+=(nodejs npm)
        install_packages "${packages[@]}"
        unpack_tool /usr/bin/promtool promtool prometheus
        unpack_tool /usr/sbin/nginx nginx
        need_databases
        need_test_venv
        need_browser
    else
        require chromium clang clang-format clang-tidy crun git initdb ip mariadbd nginx node npm \
            openssl promtool shellcheck tsc lib:cmocka
        need_test_venv
    fi
    need_index_wheels
    need_dify_client
}

# Whether apt can install a package of just that name.
is_offered() { apt-cache policy "$1" | grep 'Candidate: [0-9]' >/dev/null; }

# unpack_tool PATH PACKAGE...: takes one program from the first of the packages that this release
# has. It is unpacked and not installed, since its package would also start a server.
unpack_tool() {
    local path=$1 package
    [[ ! -x build/tools/${path##*/} ]] || return 0
    say "Unpacking ${path##*/} in build/tools"
    update_package_lists
    for package in "${@:2}"; do
        if is_offered "$package"; then break; fi
    done
    mkdir -p build/tools
    (
        cd build/tools || exit
        apt-get download -qq "$package" 2>/dev/null || fail "apt could not download $package."
        dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --strip-components=3 ".$path"
        rm "$package"_*.deb
    )
}

dependencies_of() { apt-cache depends "$1" | awk '$1 == "Depends:" { print $2 }'; }

# unpack_server NAME PACKAGE: all of a package, in build/tools/NAME. Only its libraries are installed.
unpack_server() {
    local folder=build/tools/$1 libraries
    say "Unpacking $2 in $folder"
    mapfile -t libraries < <(dependencies_of "$2" | grep ^lib | grep -v ^libllvm)
    install_packages "${libraries[@]}"
    mkdir -p "$folder.part"
    (
        cd "$folder.part" || exit
        apt-get download -qq "$2" 2>/dev/null || fail "apt could not download $2."
        dpkg-deb --extract "$2"_*.deb . && rm "$2"_*.deb
    ) && mv "$folder.part" "$folder"
}

need_databases() {
    [[ -d build/tools/postgres && -d build/tools/mariadb ]] || update_package_lists
    [[ -d build/tools/postgres ]] ||
        unpack_server postgres "$(dependencies_of postgresql | grep '^postgresql-[0-9]')"
    [[ -d build/tools/mariadb ]] || unpack_server mariadb mariadb-server-core
}

# Ubuntu's chromium only installs a snap, so there the tests use Playwright's own build.
need_browser() {
    if ! is_ubuntu; then
        install_packages chromium
    elif [[ ! -x build/tools/chromium ]]; then
        say "Installing Playwright's Chromium"
        build/venv/bin/playwright install --with-deps --no-shell chromium
        ln -sf "$(build/venv/bin/python -c 'from playwright.sync_api import sync_playwright
with sync_playwright() as playwright: print(playwright.chromium.executable_path)')" build/tools/chromium
    fi
}

need_test_venv() {
    cmp --silent tests/requirements.txt build/venv/requirements.txt && return
    say "Installing the tests' Python packages in build/venv"
    [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
    build/venv/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps \
        --requirement tests/requirements.txt
    cp tests/requirements.txt build/venv/requirements.txt
}

# For the image's Python, since it needs a newer one than some hosts have.
need_dify_client() {
    local folder=build/tools/dify-client
    cmp --silent tests/dify-client.txt "$folder/pinned.txt" && return
    say "Installing Dify's executor in $folder"
    rm -rf "$folder"
    build/venv/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps \
        --target "$folder" --python-version 3.13 --ignore-requires-python --only-binary :all: \
        --requirement tests/dify-client.txt
    cp tests/dify-client.txt "$folder/pinned.txt"
}

# For the image's Python. The tests serve them as an index, since they have no route out.
need_index_wheels() {
    local folder=build/tools/wheels platforms=(manylinux2014 manylinux_2_{17..41})
    cmp --silent tests/index-wheels.txt "$folder/pinned.txt" && return
    say "Downloading the wheels of the tests' index to $folder"
    rm -rf "$folder"
    platforms=("${platforms[@]/%/_$(uname -m)}")
    build/venv/bin/pip download --quiet --disable-pip-version-check --no-deps --dest "$folder" \
        --python-version 3.13 "${platforms[@]/#/--platform=}" --requirement tests/index-wheels.txt
    cp tests/index-wheels.txt "$folder/pinned.txt"
}
