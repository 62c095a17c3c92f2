# shellcheck shell=bash
# Functions that turn an unpacked image into a template's files. They handle untrusted data, so they
# run only confined or in a guest.

# usage: print_settings CONFIG ROOT
# Prints what the image's configuration says, as strings that each end in a NUL: its user, its
# directory, its command as a line for a shell, and then its variables. As under Docker, a uid that
# /etc/passwd lacks gets the group 0.
print_settings() {
    local uids=''
    [[ ! -f $2/etc/passwd ]] || uids=$(cut -d : -f 3 "$2/etc/passwd")
    jq -j --arg uids "$uids" '
        def word: if test("^[A-Za-z0-9_./:=,@%+-]+$") then . else @sh end;
        def with_group:
            if test("^[0-9]+$") and (IN($uids | splits("\n")) | not) then . + ":0" else . end;
        .config |
        (.User // "" | with_group),
        (.WorkingDir // ""),
        ([.Entrypoint[]?, .Cmd[]? | strings | word] | join(" ")),
        (.Env[]? | strings) |
        split("\u0000")[0] + "\u0000"' "$1"
}

# usage: write_disk ROOT DISK
# DISK is a sparse file of the wanted size.
write_disk() {
    local folder
    # The agent needs these directories as mount points.
    for folder in "$1"/{dev,proc,sys,run}; do
        [[ -d $folder && ! -L $folder ]] || { rm -f "$folder" && mkdir "$folder"; }
    done
    mke2fs -q -t ext4 -b 4096 -m 0 -E assume_storage_prezeroed=1 -d "$1" "$2"
}
