"""The wheel and the tarball, away from the checkout that made them."""

import shutil

from manual import CHECKOUT, example, shell

PACK = example("docs/sdk.md", "pip wheel")
INSTALL = example("docs/sdk.md", "pip install", {"path/to/dayfly": ".."})
# Nothing listens on a namespace's own loopback.
PYTHON = """
import dayfly
try:
    dayfly.Client("http://127.0.0.1:1", "key").health()
except dayfly.TransportError:
    print(dayfly.__file__)
"""
NODE = """
import { Client, TransportError } from "dayfly";
await new Client({ url: "http://127.0.0.1:1", key: "key" }).health().catch(
    (error) => console.log(error instanceof TransportError));
"""


def test_they_install_and_run(tmp_path):
    clone, project = tmp_path / "dayfly", tmp_path / "project"
    shell('git clone -q "$0" dayfly; /usr/bin/python3 -m venv project', tmp_path, CHECKOUT)
    shell(f". ../project/bin/activate; {PACK}", clone)
    shutil.move(clone / "build", tmp_path)
    shutil.rmtree(clone)

    shell(
        f". bin/activate; echo {{}} >package.json; {INSTALL}",
        project,
    )
    sealed = f'{CHECKOUT}/tools/sealed "$0" "$@"'
    assert shell(sealed, project, "bin/python", "-c", PYTHON).startswith(str(project))
    assert shell(sealed, project, "node", "--input-type=module", "-e", NODE) == "true\n"
    assert (project / "node_modules/dayfly/dist/index.d.ts").exists()
