# What tools/quickstart, tools/test and .ci/run share: installing packages, and building.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
venv=${XDG_CACHE_HOME:-~/.cache}/ophost/venv

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

# quietly COMMAND...: shows the command's output, less Ninja's progress, only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    grep -vE '^\[[0-9]+/[0-9]+\] ' <<<"$output" >&2 || true
    die "failed: $*"
}

# system_program NAME: the distribution's own, before one from pyenv, conda or pip.
system_program() {
    PATH=/usr/bin:$PATH command -v "$1" || die "$1 is missing"
}

is_installed() {
    dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>/dev/null | grep -x installed >/dev/null
}

# install_debian_packages LIST...: installs what is missing of tools/setup/debian-LIST.txt.
install_debian_packages() {
    local list package packages=() missing=() elevate=()
    for list; do
        mapfile -t -O "${#packages[@]}" packages < <(grep '^[a-z0-9]' "$root/tools/setup/debian-$list.txt")
    done
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        say "This is not Debian, so nothing is installed. It needs the like of: ${packages[*]}"
        return
    fi
    for package in "${packages[@]}"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if (($(id -u) != 0)); then
        command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
        elevate=(sudo)
    fi
    say "Installing Debian packages: ${missing[*]}"
    # One source that cannot be reached need not stop the others.
    "${elevate[@]}" apt-get update -qq >&2 || say "Going on with the package lists as they are."
    quietly "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install --yes --no-install-recommends "${missing[@]}"
}

# install_python_packages LIST...: makes the virtual environment hold
# tools/setup/requirements-LIST.txt, and puts it on the path. It keeps a copy of each list that it
# has installed.
install_python_packages() {
    local list name python
    if [[ ! -x $venv/bin/python || ! -x $venv/bin/pip ]]; then
        say "Making a virtual environment in $venv"
        python=$(system_program python3)
        quietly "$python" -m venv "$venv"
    fi
    for list; do
        name=requirements-$list.txt
        cmp -s "$root/tools/setup/$name" "$venv/$name" && continue
        say "Installing Python packages: $(grep -o '^[A-Za-z][^=]*' "$root/tools/setup/$name" | xargs)"
        quietly "$venv/bin/python" -m pip install --requirement "$root/tools/setup/$name"
        cp "$root/tools/setup/$name" "$venv/$name"
    done
    PATH=$venv/bin:$PATH
}

run_meson() {
    local meson
    meson=$(system_program meson)
    "$meson" "$@"
}

# build_tree FOLDER [OPTION...]: builds in FOLDER, and installs in FOLDER/install. The folder is
# configured afresh only when its place, the compilers or the options have changed.
build_tree() {
    local folder=$1 afresh=()
    local options=(--prefix "$folder/install" --libdir lib "${@:2}")
    local wanted="${CC-} ${CXX-} ${options[*]}"
    say "Building in $folder"
    if [[ ! -f $folder/build.ninja || $(cat "$folder/configured-with" 2>/dev/null) != "$wanted" ]]; then
        [[ -f $folder/meson-private/coredata.dat ]] && afresh=(--wipe)
        quietly run_meson setup "${afresh[@]}" "${options[@]}" "$folder" "$root"
        printf '%s\n' "$wanted" >"$folder/configured-with"
    fi
    quietly ninja -C "$folder" -k 0
    # What another commit installed may be in the way, such as a file where a link now goes.
    run_meson install -C "$folder" --no-rebuild --only-changed &>/dev/null && return
    rm -rf "$folder/install"
    quietly run_meson install -C "$folder" --no-rebuild
}
