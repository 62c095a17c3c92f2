# shellcheck shell=sh
# usage: sh trust.sh ID CERTIFICATE
# Runs in a guest as root, and makes its programs trust the authority of its secrets. Prints the
# variables that they need for that. A second run changes nothing.
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
name=dayfly-$1 certificate=$2
# update-ca-certificates keeps what is in this folder.
own=/usr/local/share/ca-certificates/dayfly.crt

has_it() {
    grep -qsF "$name" "$1"
}

add_to() {
    has_it "$1" || printf '\n# %s\n%s' "$name" "$certificate" >>"$1"
}

# The user's own choice of a file stays, and that file gets the certificate too.
point() {
    if [ -f "$2" ]; then
        add_to "$2"
    elif [ -z "$2" ] && [ -n "$3" ]; then
        echo "$1=$3"
    fi
}

# Chromium reads NSS's database, and notices a new entry while it runs.
add_for_chromium() {
    database=$1/.pki/nssdb
    [ -d "$database" ] || [ ! -d "$1/.local/share/pki/nssdb" ] || database=$1/.local/share/pki/nssdb
    mkdir -p "$database"
    [ -f "$database/cert9.db" ] || certutil -N --empty-password -d "sql:$database"
    printf %s "$certificate" | certutil -A -n "$name" -t C,, -d "sql:$database"
    chown -hR "$(stat -c %u:%g "$1")" "${database%/*}"
}

if ! has_it $own; then
    if command -v certutil >/dev/null; then
        for home in /root /home/*; do
            [ ! -d "$home" ] || add_for_chromium "$home" >&2 || :
        done
    fi
    mkdir -p ${own%/*}
    printf '# %s\n%s' "$name" "$certificate" >$own
fi

bundle=''
for file in /etc/ssl/cert.pem /etc/ssl/ca-bundle.pem /etc/pki/tls/certs/ca-bundle.crt \
    /etc/ssl/certs/ca-certificates.crt; do
    if [ -f $file ]; then
        add_to $file
        bundle=$file
    fi
done

# These programs may have lists of their own, which the variables replace or extend.
point SSL_CERT_FILE "${SSL_CERT_FILE:-}" "$bundle"
point REQUESTS_CA_BUNDLE "${REQUESTS_CA_BUNDLE:-}" "$bundle"
point NODE_EXTRA_CA_CERTS "${NODE_EXTRA_CA_CERTS:-}" $own
point CURL_CA_BUNDLE "${CURL_CA_BUNDLE:-}" ''
point GIT_SSL_CAINFO "${GIT_SSL_CAINFO:-}" ''
point PIP_CERT "${PIP_CERT:-}" ''
