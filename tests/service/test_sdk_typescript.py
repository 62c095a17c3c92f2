"""Runs sdk/typescript/test, which tools/typescript has compiled."""

import os
import subprocess

from harness import CHECKOUT, TIMEOUT


def run_tests(name, **variables):
    command = ["node", CHECKOUT / f"sdk/typescript/build/{name}.test.js"]
    env = os.environ | variables
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=2 * TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr


def test_against_a_scripted_server():
    run_tests("wire")


def test_against_the_service(service):
    run_tests("service", DAYFLY_API_URL=service.url, DAYFLY_API_KEY=service.key)
