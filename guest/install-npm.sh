# shellcheck shell=sh
# Runs in a template's guest. It installs the packages that fetch-packages downloaded into
# /node_modules, which both require and import search from every directory. It then runs the install
# scripts that the host skipped.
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
    # A dependency's command must not shadow a system command of the same name.
    if [ -e "$command" ] && ! command -v "${command##*/}" >/dev/null; then
        ln -s "$command" /usr/local/bin/
    fi
done
rm -r /tmp/dayfly-npm
