"""What libdayfly's header and its two libraries show to a program that uses them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

STAGE = Path(os.environ["DAYFLY_BUILD"]) / "stage"
PROGRAM = """
#include <dayfly.h>
#include <errno.h>

int main(void)
{
    struct dayfly_create_options options = DAYFLY_OPTIONS(dayfly_create_options);

    if (options.size != sizeof options || options.flags || options.context)
        return 1;
    options.flags = 1 << 30;
    return dayfly_create(&options) || dayfly_error_code() != EINVAL;
}
"""


def symbols(library, *flags):
    command = ["nm", "--just-symbols", *flags, STAGE / "lib" / library]
    lines = subprocess.check_output(command, text=True).split()
    return {line.partition("@")[0] for line in lines}


@pytest.mark.parametrize(("library", "flag"), [("libdayfly.so", "-D"), ("libdayfly.a", "-g")])
def test_it_exports_what_the_header_declares_and_nothing_else(library, flag):
    header = (STAGE / "include/dayfly.h").read_text()
    declared = set(re.findall(r"^(?!typedef)\w.*?\b(dayfly_\w+)\(", header, re.MULTILINE))
    assert "dayfly_create" in declared
    assert symbols(library, flag, "--defined-only") == declared


def test_it_calls_nothing_that_exits_prints_or_handles_signals():
    forbidden = "exit abort fork signal sigaction sigprocmask stdout stderr printf puts perror"
    used = symbols("libdayfly.so", "-D", "--undefined-only")
    assert "sendmsg" in used
    assert used & {*forbidden.split(), "__printf_chk"} == set()


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_the_header_suits_strict_compilers(compiler, tmp_path):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"{compiler.split()[0]} is not installed")
    flags = ["-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{STAGE}/include"]
    libraries = [f"-L{STAGE}/lib", f"-Wl,-rpath,{STAGE}/lib", "-ldayfly"]
    command = [*compiler.split(), *flags, "-", *libraries, "-o", tmp_path / "program"]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    assert subprocess.run(tmp_path / "program").returncode == 0
