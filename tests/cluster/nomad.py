"""Real Nomad agents, which look for no cloud, no Consul and no update."""

import json
import subprocess
from contextlib import suppress

import httpx

from cli import TIMEOUT
from hosts import HUB, wait_until
from manual import example

RPC_PORT = 4647
FINGERPRINTERS_OFF = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault,plugins_cni,bridge"


def configure(name, address, folder, **role):
    """Returns the command that runs the agent."""
    settings = {
        "name": name,
        "data_dir": str(folder / "nomad"),
        "bind_addr": address,
        "advertise": dict.fromkeys(("http", "rpc", "serf"), address),
        "disable_update_check": True,
        "disable_anonymous_signature": True,
        "consul": dict.fromkeys(("auto_advertise", "server_auto_join", "client_auto_join"), False),
        "telemetry": {"collection_interval": "1h", "in_memory_collection_interval": "1h"},
        "ui": {"enabled": False},
    }
    settings["telemetry"]["in_memory_retention_period"] = "2h"
    path = folder / "nomad.json"
    path.write_text(json.dumps(settings | role))
    return ["nomad", "agent", "-config", path]


def log_in(folder):
    log = (folder / "nomad.log").open("ab")
    return {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}


def start_client(host, memory_mib, mhz, **settings):
    client = {
        "enabled": True,
        "servers": [HUB],
        "network_interface": "eth0",
        "network_speed": 1000,
        "memory_total_mb": memory_mib,
        "cpu_total_compute": mhz,
        "options": {"fingerprint.denylist": FINGERPRINTERS_OFF, "driver.allowlist": "raw_exec"},
    }
    role = {"client": client, **settings}
    role["addresses"] = {"http": f"127.0.0.1 {host.address}"}
    command = configure(host.name, host.address, host.folder, **role)
    (host.folder / "dayfly.hcl").write_text(example("docs/cluster.md", "raw_exec"))
    return host.start(*command, "-config", host.folder / "dayfly.hcl", **log_in(host.folder))


class Nomad:
    """The server, and its API. The command takes seconds to start in the rig."""

    def __init__(self, folder, address=HUB, prefix=(), **settings):
        # The grace must outlast the longest wait for the rig's processors.
        server = {"enabled": True, "bootstrap_expect": 1}
        server |= {"min_heartbeat_ttl": "4s", "heartbeat_grace": "12s"}
        command = configure("server", address, folder, server=server, **settings)
        self.process = subprocess.Popen([*prefix, *command], **log_in(folder))
        self.url = f"http://{address}:4646"
        self.http = httpx.Client(
            base_url=f"{self.url}/v1", timeout=TIMEOUT, trust_env=False, verify=False
        )

    def stop(self):
        self.process.kill()
        self.process.wait()

    def call(self, method, path, body=None, **query):
        response = self.http.request(method, path, json=body, params=query)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def command(self, *arguments):
        command = ["nomad", *arguments[:2], f"-address={self.url}", *map(str, arguments[2:])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
        assert done.returncode == 0, done
        return done.stdout

    def run_job(self, path, **variables):
        values = "".join(f"{name} = {json.dumps(value)}\n" for name, value in variables.items())
        job = self.call("POST", "/jobs/parse", {"JobHCL": path.read_text(), "Variables": values})
        self.call("POST", "/jobs", {"Job": job})

    def nodes(self):
        return {node["Name"]: node for node in self.get("/nodes")}

    def wait_for_leader(self):
        def leads():
            assert self.process.poll() is None, "the server has ended"
            with suppress(httpx.ConnectError):
                return self.http.get("/nodes").status_code in (200, 403)

        wait_until(leads)

    def bootstrap_acls(self):
        """Returns the operator's token, which later calls carry."""
        self.wait_for_leader()
        token = self.call("POST", "/acl/bootstrap")["SecretID"]
        self.http.headers["X-Nomad-Token"] = token
        return token

    def wait_for_node(self, name, client):
        def is_ready():
            assert client.poll() is None, f"the client {name} has ended"
            node = self.nodes().get(name)
            return node and node["Status"] == "ready" and node["Drivers"]["raw_exec"]["Healthy"]

        wait_until(is_ready)
