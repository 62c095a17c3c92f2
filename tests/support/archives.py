"""Builds small tarballs, images and packages for the tests of templates."""

import gzip
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

OCI = "application/vnd.oci.image"


def entry(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def folder(name):
    return entry(name, type=tarfile.DIRTYPE, mode=0o755)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def tar(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def image_config(layers, env=(), architecture="amd64", **settings):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    config = {"os": "linux", "architecture": architecture, "rootfs": rootfs}
    history = [{"created": "2020-01-01T00:00:00Z", "created_by": "a test"} for _ in layers]
    return json.dumps(config | {"config": {"Env": env, **settings}, "history": history}).encode()


def docker_archive(layers, env=(), tag="sample:latest", **settings):
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": names}]
    return tar(
        *map(entry, names, layers),
        entry("config.json", image_config(layers, env, **settings)),
        entry("manifest.json", json.dumps(manifest).encode()),
    )


def registry_files(name, layers, env=(), **settings):
    """Returns the paths and bodies with which a web server is a registry that has NAME:latest."""
    config = image_config(layers, env, **settings)
    packed = [gzip.compress(one, 1, mtime=0) for one in layers]

    def describe(kind, data):
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json"}
    manifest["config"] = describe("config.v1+json", config)
    manifest["layers"] = [describe("layer.v1.tar+gzip", one) for one in packed]
    text = json.dumps(manifest).encode()
    return {
        "/v2/": b"{}",
        **{f"/v2/{name}/manifests/{one}": text for one in ("latest", digest(text))},
        **{f"/v2/{name}/blobs/{digest(one)}": one for one in (config, *packed)},
    }


class Layout:
    """Builds an OCI image layout in a directory."""

    def __init__(self, path):
        self.path = path
        self.tagged = []
        (path / "blobs/sha256").mkdir(parents=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob_path(self, name):
        return self.path / "blobs" / name.replace(":", "/")

    def blob(self, kind, data):
        self.blob_path(digest(data)).write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    def document(self, kind, **fields):
        return self.blob(f"{kind}.v1+json", json.dumps({"schemaVersion": 2, **fields}).encode())

    def image(self, layers, env=(), architecture="amd64"):
        config = self.blob("config.v1+json", image_config(layers, env, architecture))
        packed = [self.blob("layer.v1.tar+gzip", gzip.compress(one, mtime=0)) for one in layers]
        platform = {"os": "linux", "architecture": architecture}
        return self.document("manifest", config=config, layers=packed) | {"platform": platform}

    def tag(self, name, descriptor):
        self.tagged.append(
            descriptor | {"annotations": {"org.opencontainers.image.ref.name": name}}
        )
        index = {"schemaVersion": 2, "manifests": self.tagged}
        (self.path / "index.json").write_text(json.dumps(index))
        return self.path


def wheel(parent, name, version="1.0", tag="py3-none-any", requires=()):
    """Writes a wheel whose module and command are both called `name`, and returns its path."""
    about = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {one}\n" for one in requires)
    files = {
        f"{name}.py": f"def main():\n    print('{name} {version}')\n",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{about}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{about}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{about}/RECORD": "",
    }
    path = Path(parent, f"{name}-{version}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


def npm_package(parent, name, **fields):
    """Writes an npm package whose module and command are called `name`, and returns its path."""
    about = {"name": name, "version": "1.0.0", "bin": {name: "cli.js"}, **fields}
    archive = tar(
        entry("package/package.json", json.dumps(about).encode()),
        entry("package/index.js", f"module.exports = '{name} module'".encode()),
        entry("package/cli.js", f"#!/usr/bin/env node\nconsole.log('{name} command')".encode()),
    )
    path = Path(parent, f"{name}-1.0.0.tgz")
    path.write_bytes(gzip.compress(archive))
    return path


def busybox():
    """Returns a tarball of a root file system that holds only BusyBox."""
    names = subprocess.check_output(["busybox", "--list"], text=True).split()
    program = entry("bin/busybox", Path(shutil.which("busybox")).read_bytes(), mode=0o755)
    return tar(program, *(symlink(f"bin/{name}", "busybox") for name in names if name != "busybox"))
