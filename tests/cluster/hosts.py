"""Hosts that share a kernel: each has its own network, mounts, cgroups and DAYFLY_HOME."""

import os
import subprocess
from pathlib import Path

import cli
from cli import TIMEOUT
from internet import ip, ways_out

BRIDGE, HUB = "cluster", "10.77.0.1"
# Else the bridge takes that of a host's link, and that host's death cuts the others off.
HUB_MAC = "02:00:0a:4d:00:01"
CGROUPS = Path("/sys/fs/cgroup")
OUR_CGROUP = CGROUPS / "dayfly-test-cluster"
# Nomad takes a hierarchy that lacks one of these for none at all.
CONTROLLERS = "+cpuset +cpu +io +memory +pids"

# The root of a cgroup namespace hands controllers down only if it has no process of its own.
BOOT = """
    mount -t sysfs sys /sys
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/system
    echo $$ >/sys/fs/cgroup/system/cgroup.procs
    echo up
    exec sleep infinity
"""


def wait_until(condition):
    """Polls slowly, because in the rig each poll takes CPU time from the awaited work."""
    return cli.wait_until(condition, interval=0.5)


def in_cgroup(cgroup, *command):
    return ["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', cgroup, *map(str, command)]


def remove_cgroup(cgroup):
    """Kills every process in the cgroup and its descendants, then removes them all."""
    if not cgroup.exists():
        return
    (cgroup / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


def open_hub():
    """Creates the bridge in the caller's network namespace, and the hosts' parent cgroup."""
    if found := ways_out():
        raise RuntimeError(
            f"this network namespace has a way out, through {', '.join(found)}\n"
            "hint: run ./dev test tests/cluster, which seals it"
        )
    remove_cgroup(OUR_CGROUP)
    OUR_CGROUP.mkdir()
    for cgroup in (CGROUPS, OUR_CGROUP):
        (cgroup / "cgroup.subtree_control").write_text(CONTROLLERS)
    ip(f"link add {BRIDGE} address {HUB_MAC} type bridge")
    ip(f"address add {HUB}/24 dev {BRIDGE}", f"link set {BRIDGE} up")


def close_hub():
    remove_cgroup(OUR_CGROUP)
    ip(f"link delete {BRIDGE}")


class Host:
    def __init__(self, name, address, folder, environment):
        self.name, self.address, self.folder = name, address, folder
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.environment = environment | {
            "DAYFLY_HOME": str(self.home),
            "XDG_CONFIG_HOME": str(folder / "config"),
        }
        self.cgroup = OUR_CGROUP / name
        self.cgroup.mkdir()
        unshare = ["unshare", "--net", "--mount", "--cgroup", "sh", "-ec", BOOT]
        self.init = subprocess.Popen(in_cgroup(self.cgroup, *unshare), stdout=subprocess.PIPE)
        assert self.init.stdout.readline() == b"up\n"
        ip(
            f"link add to-{name} type veth peer name eth0 netns {self.init.pid}",
            f"link set to-{name} master {BRIDGE} up",
        )
        links = f"link set lo up\naddress add {address}/24 dev eth0\nlink set eth0 up"
        self.run("ip", "-batch", "-", input=links.encode())

    def __repr__(self):
        return f"<host {self.name}>"

    def start(self, *command, environment=None, **options):
        enter = ["nsenter", "--target", self.init.pid, "--net", "--mount", "--cgroup"]
        inside = in_cgroup(self.cgroup / "system", *enter, *command)
        return subprocess.Popen(inside, env=self.environment | (environment or {}), **options)

    def run(self, *command, input=b"", **options):
        """Runs a command on this host, checks that it succeeds, and returns its stdout."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self.start(*command, **pipes, **options)
        output, errors = process.communicate(input, TIMEOUT)
        assert process.returncode == 0, (command, errors.decode())
        return output.decode().strip()

    def dayfly(self, *arguments, **options):
        return self.run("dayfly", *arguments, **options)

    def processes(self):
        """Maps the pid of each process on this host to its cgroup path as the host sees it."""
        return {
            int(pid): "/" + str(file.parent.relative_to(self.cgroup))
            for file in self.cgroup.rglob("cgroup.procs")
            for pid in file.read_text().split()
        }

    def die(self):
        remove_cgroup(self.cgroup)
        self.init.wait()
