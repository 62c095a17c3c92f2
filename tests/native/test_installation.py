"""What "cmake --install" leaves, after it has been moved."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from template_store import TIMEOUT, need, store_fixture  # noqa: F401

BUILD = Path(os.environ["DAYFLY_BUILD"])
PROGRAM = """
#include <dayfly.h>
#include <stdio.h>
int main(void) { return dayfly_open("no such id") || puts(dayfly_version()) < 0; }
"""
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(dayfly 0.1 REQUIRED)
add_executable(user user.c)
target_link_libraries(user dayfly::{target})
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def version(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("DAYFLY_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    Path("user.c").write_text(PROGRAM)
    return run(prefix / "bin/dayfly", "--version").removeprefix("dayfly ")


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_it_has_all_that_the_tests_run_with(prefix):
    assert {name for name in files_in(BUILD / "stage") if "__pycache__" not in name} == {
        name for name in files_in(prefix) if not name.startswith("share/doc/")
    }


def test_it_has_the_terms_of_each_library_in_its_notice(prefix):
    folder = prefix / "share/doc/dayfly"
    rows = re.findall(r"^  (.+?)  ", (folder / "NOTICE").read_text().lower(), re.MULTILINE)
    libraries = ", ".join(rows).replace("glibc", "libc6").replace("jpeg-turbo", "jpeg")
    libraries = libraries.replace("openssl", "libssl").split(", ")
    terms = " ".join(files_in(folder / "licenses"))
    assert "libsodium" in libraries
    assert [name for name in [*libraries, "LGPL"] if name not in terms] == []


@pytest.mark.parametrize("static", [[], ["--static"]], ids=["shared", "static"])
def test_pkg_config_links_a_program(prefix, version, static):
    search = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    flags = run("pkg-config", *static, "--cflags", "--libs", "dayfly", env=search).split()
    subprocess.run(["cc", *static, "user.c", *flags, f"-Wl,-rpath,{prefix}/lib"], check=True)
    assert run("./a.out") == version


@pytest.mark.parametrize("target", ["dayfly", "static"])
def test_cmake_links_a_program(prefix, version, target):
    Path("CMakeLists.txt").write_text(PROJECT.format(target=target))
    run("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", ".")
    run("ninja")
    assert run("./user") == version


def is_elf(path):
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def lacks(program):
    """Returns the required hardening features that the program is missing."""
    headers = run("readelf", "--wide", "--headers", "--dynamic", program)
    wanted = {
        "PIE": r"Type: +DYN",
        "RELRO": r"GNU_RELRO",
        "bind now": r"BIND_NOW",
        "no executable stack": r"GNU_STACK.* RW ",
    }
    return [name for name, sign in wanted.items() if not re.search(sign, headers)]


def test_every_program_is_hardened(prefix, version):
    Path("plain.c").write_text("int main(void) { return 0; }")
    run("cc", "-no-pie", "-Wl,-z,norelro,-z,lazy,-z,execstack", "plain.c")
    assert len(lacks("a.out")) == 4

    programs = [name for name in files_in(prefix) if is_elf(prefix / name)]
    assert {"bin/dayfly-vmm", "libexec/dayfly/dayfly-sidecar", "lib/libdayfly.so"} < set(programs)
    assert {name: lacks(prefix / name) for name in programs} == {name: [] for name in programs}


def test_the_library_has_a_stack_protector_and_fortified_calls(prefix):
    """A static program has these symbols from its C library, however it was compiled."""
    wanted = run("nm", "--undefined-only", prefix / "lib/libdayfly.a").split()
    assert {"__stack_chk_fail", "__vsnprintf_chk"} <= set(wanted)


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("man1/dayfly.1", ["template update", "--older-than S leave", "-e, --env K=V set"]),
        ("man1/dayfly-vmm.1", ["--no-api have no control socket"]),
        ("man3/libdayfly.3", ["dayfly_sandbox *dayfly_create("]),
        ("man8/dayflyd.8", ["--max-sandboxes N that are awake"]),
        ("man8/dayfly-jailer.8", ["--resource-limit NAME=NUMBER no-file"]),
    ],
)
def test_a_manual_page_renders_without_a_warning(prefix, page, words):
    need("groff")
    text = run(
        "groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", prefix / "share/man" / page
    )
    assert [some for some in words if some not in " ".join(text.split())] == []


def complete_in_bash(prefix, words, env):
    script = """
        . "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _dayfly && echo "${COMPREPLY[@]}"
    """
    file = prefix / "share/bash-completion/completions/dayfly"
    return run("bash", "-c", script, file, *words, env=env).split()


def complete_in_zsh(prefix, words, env):
    """Runs the zsh completion with a fake compadd, as the real one works only in the line
    editor."""
    need("zsh")
    script = """
        compadd() { print -- ${(M)${(P)2}:#$words[CURRENT]*} }
        fpath=($0/share/zsh/*) words=("$@") CURRENT=$#
        autoload _dayfly && _dayfly
    """
    return run("zsh", "-fc", script, prefix, *words, env=env).split()


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_zsh])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("s", "shell signal screenshot secret snapshot store serve"),
        ("key ''", "create update ls revoke"),
        ("exec --t", "--timeout --tty --time"),
        ("serve --no-p", "--no-previews"),
        ("run --template ''", "base"),
        ("template rm b", "base"),
        ("template update --older-than ''", ""),
        ("run -- ls --t", ""),
        ("nonsense --", ""),
    ],
)
def test_completion(prefix, store, complete, line, expected):
    env = store.env | {"PATH": f"{prefix}/bin:{store.env['PATH']}"}
    assert complete(prefix, ["dayfly", *shlex.split(line)], env) == expected.split()
