# shellcheck shell=sh
# Runs in a template's guest. Installs what fetch-packages downloaded as /node_modules, which both
# require and import search from every folder, and runs the scripts that the host left out.
set -eu
if ! command -v npm >/dev/null; then
    echo 'the image has no npm, which "npm" in a recipe needs' >&2
    exit 1
fi
cd /
tar -xf /tmp/dayfly-npm/packages.tar ./node_modules ./package.json
npm rebuild --offline --no-update-notifier
mkdir -p /usr/local/bin
for command in /node_modules/.bin/*; do
    # A dependency's command must not hide one of the system's.
    if [ -e "$command" ] && ! command -v "${command##*/}" >/dev/null; then
        ln -s "$command" /usr/local/bin/
    fi
done
rm -r /tmp/dayfly-npm
