# shellcheck shell=bash
# Functions shared by the scripts that build a template. They run a command as root of a user
# namespace whose ids belong to no user on the host. The command cannot change any mount.
#
# The command sees the scratch directory as /scratch. It owns /scratch/work, which the host's root
# never reads. It writes its results into files that root has created next to that directory, and
# that it can write to but not replace.

# The namespace's ids are above those of the VMMs, and below those that programs treat as negative.
readonly FIRST_ID=$((0x71000000)) ID_COUNT=$((0x0e000000))
readonly SYSTEM_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

export PATH=$SYSTEM_PATH LC_ALL=C.UTF-8
shopt -s extglob
umask 022

say() {
    echo "$*" >&2
}

die() {
    say "$*"
    exit 1
}

# Exits unless all the given tools are installed. Each argument has the form TOOL:PACKAGE.
need() {
    local tool
    for tool; do
        [[ -x $(command -v "${tool%:*}") ]] ||
            die "${tool%:*} is missing: apt-get install ${tool#*:}"
    done
}

# Creates the scratch directory inside OUT_DIR, so that it is removed when an abandoned draft is
# cleaned up.
open_scratch() {
    ((EUID == 0)) || die "${0##*/} needs root"
    need unshare:util-linux nsenter:util-linux setpriv:util-linux mount:mount
    mkdir -p -- "$1"
    scratch=$(mktemp -d "$(realpath -- "$1")/scratch.XXXXXX")
    trap 'rm -rf --one-file-system "$scratch"' EXIT
    chgrp $FIRST_ID "$scratch"
    chmod 750 "$scratch"
    install -d -o $FIRST_ID -g $FIRST_ID "$scratch/work"
}

# Makes an empty /scratch/NAME for the command to fill.
expect_result() {
    install -g $FIRST_ID -m 660 /dev/null "$scratch/$1"
}

take_result() {
    chgrp 0 "$scratch/$1"
    chmod 644 "$scratch/$1"
    mv -T -- "$scratch/$1" "$2"
}

# usage: lend NAME FILE...
# Copies the first FILE that exists to /scratch/NAME, for the command to read. Fails if none exists.
lend() {
    local name=$1 file
    for file in "${@:2}"; do
        if [[ -f $file ]]; then
            install -D -g $FIRST_ID -m 640 -- "$file" "$scratch/$name" || exit
            return 0
        fi
    done
    return 1
}

# usage: gather_settings PATTERN
# Fills the array `settings` with the operator's environment variables for proxies and certificates,
# and with those whose names match PATTERN in upper or lower case.
gather_settings() {
    local variable
    settings=()
    while IFS= read -rd '' variable; do
        if [[ ${variable^^} =~ ^((HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|$1)= ]]; then
            settings+=("$variable")
        fi
    done <"/proc/$$/environ"
}

# Creates a user namespace, and opens it as the descriptor `users`. The id maps are written from
# here, because only a process outside the namespace can map a range of ids.
open_user_namespace() {
    coproc unshare --user sh -c 'echo $$; read -r _'
    local pid to=${COPROC[1]}
    read -r pid <&"${COPROC[0]}" || die "cannot make a user namespace"
    echo "0 $FIRST_ID $ID_COUNT" >"/proc/$pid/uid_map" || die "cannot map user ids"
    echo "0 $FIRST_ID $ID_COUNT" >"/proc/$pid/gid_map" || die "cannot map group ids"
    exec {users}<"/proc/$pid/ns/user"
    echo >&"$to"
}

# Runs as the host's root, in the new namespaces. It builds a root file system on top of the scratch
# directory, enters it, and executes the command in the user namespace.
enter_root() {
    local reach=$1 scratch=$2 users=$3 path
    shift 3
    cd "$scratch" || exit
    mount -t tmpfs -o mode=755,nosuid root "$scratch"
    mkdir "$scratch"/{dev,proc,scratch}
    mount --no-canonicalize --bind -o nosuid,nodev,noexec . "$scratch/scratch"
    cd "$scratch" || exit
    for path in /*; do
        if [[ -L $path ]]; then
            cp -P "$path" .
        elif [[ $path == /@(usr|bin|sbin|lib|lib64) ]]; then
            mount --mkdir --bind -o ro,nosuid,nodev "$path" ".$path"
        elif [[ $reach == online && -d $path && ! -e .$path ]]; then
            mount --mkdir --rbind "$path" ".$path"
        fi
    done
    cp -a /dev/{null,zero,urandom} dev
    ln -s /proc/self/fd dev/fd
    mount -t proc -o nosuid,nodev,noexec proc proc
    pivot_root . .
    umount --lazy .
    cd /scratch/work || exit
    exec nsenter --user="/proc/self/fd/$users" setpriv --no-new-privs "$@"
}

# usage: confine offline|online [NAME=VALUE...] CMD...
# Offline, CMD has no network and sees only the host's programs. Online, it has the host's network,
# and sees the host's files as any unprivileged user does. When this returns, every process that CMD
# started has exited.
confine() (
    local reach=$1 spaces=(--mount --ipc --uts --pid) inherited
    shift
    [[ $reach == online ]] || spaces+=(--net)
    mapfile -t inherited < <(compgen -e)
    export -n "${inherited[@]}"
    export PATH LC_ALL HOME=/scratch/work TMPDIR=/scratch/work
    # Settings may contain passwords, so they go into the environment and not on a command line.
    while [[ $1 == *=* ]]; do
        export "${1?}"
        shift
    done
    open_user_namespace
    # setsid leaves the command no controlling terminal to inject input into. Descriptor 3 is closed
    # because it is the template's lock.
    setsid --wait unshare "${spaces[@]}" --fork --kill-child \
        bash -O extglob -euc "$(declare -f enter_root); enter_root \"\$@\"" confine \
        "$reach" "$scratch" "$users" "$@" 3<&-
)
