"""The examples of docs/templates.md. Its builds need Debian's mirror, which the rig lacks."""

import os
import shutil

import pytest

from archives import Layout, busybox
from manual import CHECKOUT, example, shell

APP = """
import flask, sqlite3
app = flask.Flask(__name__)
app.get("/")(lambda: sqlite3.connect("/srv/app/data.db").execute("select * from t").fetchone()[0])
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="templates need root")
def test_a_recipe_builds_and_serves(tmp_path):
    (tmp_path / "web.recipe").write_text(example("docs/templates.md", "packages = sqlite3"))
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text(APP)
    (tmp_path / "app/schema.sql").write_text("create table t(a); insert into t values('stored ');")
    layout = Layout(tmp_path / "layout")
    layout.tag("1", layout.image([busybox()], []))
    shell("tar -C layout -cf app.tar .", tmp_path)

    lines = example("docs/templates.md", "template build web").splitlines()
    builds = [line.replace("build", "build --no-bake", 1) for line in lines if " build " in line]
    env = {"DAYFLY_HOME": str(tmp_path), "PATH": f"{CHECKOUT}/build/stage/bin:{os.environ['PATH']}"}
    shell("\n".join(builds), tmp_path, env=os.environ | env)

    rig = [CHECKOUT / "tools/rig/main.py", "--disk", tmp_path / "home.ext4"]
    rig += ["--templates", tmp_path / "templates", "--"]
    printed = shell("\n".join(lines[len(builds) :]), CHECKOUT, prefix=rig).split()
    assert printed[0] == "stored"
    assert {"app", "big", "web"} <= set(printed)
    shutil.rmtree(tmp_path)
