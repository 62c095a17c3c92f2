# shellcheck shell=bash
# Shared by the scripts that fill a template. Runs a command as the root of a user namespace whose
# ids are nobody's on the host, with no mount that it can change.
#
# The command sees the scratch folder as /scratch. It owns /scratch/work, which root never reads.
# Its results go into files that root made beside that, and that it can only fill.

# Above the ids of the VMMs, and below those that programs take for negative.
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

# Each argument is TOOL:PACKAGE.
need() {
    local tool
    for tool; do
        [[ -x $(command -v "${tool%:*}") ]] ||
            die "${tool%:*} is missing: apt-get install ${tool#*:}"
    done
}

# Makes the scratch folder inside OUT_DIR, so that it goes with a draft that is swept.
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

# Lends the command the first FILE that exists, as /scratch/NAME. False if none does.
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

# Lists, in `settings`, the operator's variables for proxies and certificates, and those whose
# names match PATTERN in either case.
gather_settings() {
    local variable
    settings=()
    while IFS= read -rd '' variable; do
        if [[ ${variable^^} =~ ^((HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|$1)= ]]; then
            settings+=("$variable")
        fi
    done <"/proc/$$/environ"
}

# Opens a new user namespace as the descriptor `users`. Only a process outside can map a range.
open_user_namespace() {
    coproc unshare --user sh -c 'echo $$; read -r _'
    local pid to=${COPROC[1]}
    read -r pid <&"${COPROC[0]}" || die "cannot make a user namespace"
    echo "0 $FIRST_ID $ID_COUNT" >"/proc/$pid/uid_map" || die "cannot map user ids"
    echo "0 $FIRST_ID $ID_COUNT" >"/proc/$pid/gid_map" || die "cannot map group ids"
    exec {users}<"/proc/$pid/ns/user"
    echo >&"$to"
}

# Runs as the host's root in new namespaces. It builds a root over the scratch folder and enters it.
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
# Offline, it has no network and sees only the host's programs. Online, it has the host's network,
# and sees the host's files as any user does. All that it started has ended when this returns.
confine() (
    local reach=$1 spaces=(--mount --ipc --uts --pid) inherited
    shift
    [[ $reach == online ]] || spaces+=(--net)
    mapfile -t inherited < <(compgen -e)
    export -n "${inherited[@]}"
    export PATH LC_ALL HOME=/scratch/work TMPDIR=/scratch/work
    # Settings may hold passwords, so they stay off command lines.
    while [[ $1 == *=* ]]; do
        export "${1?}"
        shift
    done
    open_user_namespace
    # A new session has no terminal to type into. Descriptor 3 is the template's lock.
    setsid --wait unshare "${spaces[@]}" --fork --kill-child \
        bash -O extglob -euc "$(declare -f enter_root); enter_root \"\$@\"" confine \
        "$reach" "$scratch" "$users" "$@" 3<&-
)
