# shellcheck shell=sh
# Runs in a template's guest. Installs the wheels that fetch-packages downloaded.
set -eu
if ! python3 -c 'import pip' 2>/dev/null; then
    echo 'the image has no python3 with pip, which "pip" in a recipe needs' >&2
    exit 1
fi
cd /tmp/dayfly-pip
tar -xf packages.tar
PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore \
    python3 -m pip install --no-index --no-cache-dir --disable-pip-version-check ./*.whl
rm -r /tmp/dayfly-pip
