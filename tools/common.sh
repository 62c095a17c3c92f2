# shellcheck shell=bash disable=SC2034  # The scripts that source this use its variables.
# Shared by ./dev and its steps, which all run from the root of the checkout.

readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/dayfly
# This is the system's Python. It finds the modules of Debian's packages, which the first python3 on
# PATH might not.
readonly PYTHON=/usr/bin/python3
# fetch-cluster-tools puts Nomad and SeaweedFS here.
readonly CLUSTER_TOOLS=$CACHE/cluster-tools
PATH=$CLUSTER_TOOLS:$PATH
# A command prefix that swaps in the instrumented build that DAYFLY_INSTRUMENT names. It is empty if
# that variable is empty or unset.
readonly INSTRUMENTED=(${DAYFLY_INSTRUMENT:+tests/instrumented/watch "build/$DAYFLY_INSTRUMENT"})

say() {
    echo "dev: $*" >&2
}

die() {
    say "$*"
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "$1 needs root: run ./dev as root, or have root install sudo and add you to its group"
    fi
}

# Runs a command as the current user, with this checkout's Dayfly on PATH.
with_dayfly() {
    PATH=$PWD/build/stage/bin:$PATH DAYFLY_BUILD=$PWD/build "$@"
}

# Runs a command as root, with this checkout's Dayfly on PATH and with the store that holds the base
# template. Python's and pytest's caches are turned off, because the checkout's owner could not
# remove files that root had written there.
with_dayfly_as_root() {
    as_root env PATH="$PWD/build/stage/bin:$PATH:/usr/sbin:/sbin" DAYFLY_BUILD="$PWD/build" \
        DAYFLY_HOME="$CACHE/home" ${DAYFLY_MIRROR:+"DAYFLY_MIRROR=$DAYFLY_MIRROR"} \
        PYTHONDONTWRITEBYTECODE=1 PYTEST_ADDOPTS="-p no:cacheprovider" "$@"
}

has_hardware_kvm() {
    with_dayfly_as_root dayfly doctor --kvm &>/dev/null
}

# Prints where the tests' guests will run, and succeeds if that is hardware KVM. Otherwise it
# installs the rig's packages. Setting DAYFLY_RIG_KERNEL selects the rig even if KVM works.
uses_hardware_kvm() {
    if [[ -n ${DAYFLY_RIG_KERNEL:-} ]]; then
        say "using the rig, an emulated host, with Linux $DAYFLY_RIG_KERNEL"
    elif has_hardware_kvm; then
        say "using hardware KVM"
        return 0
    else
        say "KVM here cannot run stock Linux; using the rig, an emulated host"
    fi
    tools/install rig || exit
    return 1
}

# Waits for the lock NAME, and holds it until the calling script ends.
hold_lock() {
    mkdir -p "$CACHE"
    exec 9>"$CACHE/$1.lock"
    if ! flock --nonblock 9; then
        say "waiting for another ./dev to finish: $1"
        flock 9
    fi
}
