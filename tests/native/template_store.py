"""A store of templates that builds with no KVM and no network."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# No test measures time. This only turns a hang into a failure.
TIMEOUT = 120
FAILED = 125
SYSTEM_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
OF_ONE_BUILD = ("id", "built", "fetched")
BASE_RECIPE = Path(__file__).parents[2] / "guest/templates/base.recipe"


def need(*tools):
    for tool in tools:
        if not shutil.which(tool, path=SYSTEM_PATH):
            pytest.skip(f"{tool} is not installed")


def tool(*command):
    options = {"env": {"PATH": SYSTEM_PATH}, "capture_output": True, "text": True, "check": True}
    return subprocess.run(command, **options).stdout


def base_packages():
    lines = BASE_RECIPE.read_text().splitlines()
    return [word for line in lines if line.startswith("packages") for word in line.split()[2:]]


class Store:
    """Starts with a stand-in for base, which lends its kernel and its disk to what is built."""

    def __init__(self, folder):
        self.folder = folder
        self.templates = folder / "home/templates"
        self.env = {"PATH": f"{os.environ['PATH']}:{SYSTEM_PATH}", "HOME": str(folder / "operator")}
        self.env |= {"DAYFLY_HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp")}
        (folder / "operator").mkdir(mode=0o700)
        (folder / "tmp").mkdir()
        # Runs each command in a network namespace that holds nothing.
        self.prefix = ["unshare", "--net"]
        self.add_stand_in("base", base_packages())

    def add_stand_in(self, name, packages):
        template = self.templates / name
        template.mkdir(parents=True)
        for file in ("kernel", "bzImage", "modules.cpio", "modules.tree"):
            (template / file).write_text(file)
        with tempfile.TemporaryDirectory() as root:
            Path(root, "origin").write_text(name)
            Path(root, "ballast").write_bytes(b"x" * (20 << 20))
            options = "-q -t ext4 -b 4096 -E assume_storage_prezeroed=1".split()
            tool("mke2fs", *options, "-d", root, template / "root.ext4", "8G")
        sizes = {"cpus": 1, "memory": 512, "disk": 8192}
        manifest = {"version": 1, "built": 1, "packages": packages, **sizes}
        (template / "template.json").write_text(json.dumps(manifest))

    def start(self, *arguments):
        command = [*self.prefix, "dayfly", "template", *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.env, cwd=self.folder, text=True, **pipes)

    def run(self, *arguments, status=0):
        process = self.start(*arguments)
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT)
        finally:
            process.kill()
        assert process.returncode == status, stderr
        return stderr if status else stdout

    def build(self, recipe=None, *flags, name="mine", status=0):
        if recipe is not None:
            data = recipe if isinstance(recipe, bytes) else recipe.encode()
            (self.folder / f"{name}.recipe").write_bytes(data)
        return self.run("build", name, "--no-bake", *flags, status=status)

    def refusal(self, recipe=None, *flags):
        """Runs a build that must fail, and returns its error without the progress lines."""
        output = self.build(recipe, *flags, status=FAILED)
        return output[output.rindex("dayfly: cannot build") :]

    def manifest(self, name="mine"):
        """Returns a template's manifest without the keys that change from build to build."""
        manifest = json.loads((self.templates / name / "template.json").read_text())
        return {key: value for key, value in manifest.items() if key not in OF_ONE_BUILD}

    def listing(self):
        return {one["name"]: one for one in json.loads(self.run("ls", "--json"))}

    def names(self):
        return sorted(path.name for path in self.templates.iterdir())

    def on_disk(self, request, name="mine"):
        return tool("debugfs", "-R", request, self.templates / name / "root.ext4")


@pytest.fixture(name="store")
def store_fixture():
    """A Store in a world-readable temporary directory. Unprivileged build steps could not enter
    pytest's own directory."""
    if os.geteuid() != 0:
        pytest.skip("building a template needs root")
    need("mke2fs", "debugfs")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Store(Path(folder))
