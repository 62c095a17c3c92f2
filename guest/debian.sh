# shellcheck shell=bash
# Settings and functions shared by the scripts that run mmdebstrap.

readonly SUITE=${DEBIAN_SUITE:-bookworm}

# DAYFLY_MIRROR is a mirror's URL, or a file of apt's sources. The kernel and the latest fixes are
# only in the security archive, which mmdebstrap adds only when it uses its default mirror.
mirrors=(${DAYFLY_MIRROR:+"$DAYFLY_MIRROR"})
if [[ ${DAYFLY_MIRROR:-} =~ ^[a-z+]+://[^\ ]*$ ]]; then
    mirrors+=("deb ${DAYFLY_MIRROR%/}-security $SUITE-security main")
fi

# usage: download PACKAGE FOLDER
# If PACKAGE is a metapackage that depends on a kernel image, this downloads the image instead.
download() {
    local image
    export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG
    image=$(apt-cache depends "$1" | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
    cd "$2" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${image:-$1}"
}

# Prints a hook for mmdebstrap, which downloads PACKAGE into FOLDER from the same mirrors.
download_hook() {
    echo "$(declare -f download); download ${1@Q} ${2@Q}"
}
