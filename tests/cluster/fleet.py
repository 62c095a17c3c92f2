"""Two nodes, a Nomad server and a store, set up as an operator would."""

import json
import os
import shutil
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dayfly import Client, DayflyError, Sandbox

from archives import busybox
from cli import HOME, TIMEOUT
from fault_proxy import Proxy
from hosts import HUB, Host, close_hub, open_hub, wait_until
from nomad import Nomad, start_client
from seaweed import Seaweed

DAYFLY = Path(shutil.which("dayfly"))
JOBS = DAYFLY.parents[1] / "share/dayfly/nomad"
PORT, PEER_PORT = 7878, 7879
FOLDER = "fleet"
STORE = f"s3://{Seaweed.bucket}/{FOLDER}"

TEMPLATE, GUEST_MIB = "small", 128
OVERHEAD_MIB, MHZ_PER_VCPU = 192, 300
# Sandboxes on each node, beside what the service's job declares.
ROOM = 4
SERVICE_MIB, SERVICE_MHZ = 512, 500


def job_of(box):
    return f"dayfly-{box.id[:18]}"


def succeeds(call):
    with suppress(DayflyError):
        call()
        return True


def shell(box, script):
    result = box.exec(script)
    assert result.exit_code == 0, result
    return result.stdout.strip()


@contextmanager
def cut_off(node, ports):
    rule = f"tcp dport {{ {ports} }} reject with tcp reset;"
    chains = [
        f"chain {hook} {{ type filter hook {hook} priority 0; {rule} }};"
        for hook in ("input", "output")
    ]
    node.run("nft", f"table inet test {{ {' '.join(chains)} }}")
    try:
        yield
    finally:
        node.run("nft", "delete table inet test")


class Counter:
    """A guest process that keeps a count and a random name only in its memory."""

    PROGRAM = """
        read name </proc/sys/kernel/random/uuid
        while read _ <ask; do echo $name $((count += 1)) >answer; done
    """

    def __init__(self, box):
        shell(box, "mkfifo ask answer")
        box.exec(self.PROGRAM, detach=True)
        self.name, _ = self.ask(box)

    def ask(self, box):
        return box.exec("echo >ask; cat answer", timeout_seconds=TIMEOUT).stdout.split()

    def next_in(self, box):
        """Returns the counter's next value in that sandbox. The first call returns 2."""
        name, count = self.ask(box)
        assert name == self.name
        return int(count)


class Node(Host):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.url = f"http://{self.address}:{PORT}"
        self.client = None

    def connect(self, key):
        """Returns a client for the key, once this node accepts the key."""
        client = Client(self.url, key)
        wait_until(lambda: succeeds(client.me))
        return client

    def get(self, box):
        """Returns a handle to the same sandbox whose calls go through this node."""
        return Sandbox.get(box.id, client=self.client)

    def listed(self):
        return {box.id: box.info for box in Sandbox.list(client=self.client)}

    def residents(self):
        """Returns the ids of the sandboxes that `dayfly ls` lists on this node."""
        return set(self.dayfly("ls", "--quiet").split())


class Fleet(ExitStack):
    def open(self):
        self.folder = HOME / "test-cluster"
        open_hub()
        self.callback(shutil.rmtree, self.folder)
        self.callback(close_hub)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()

        self.seaweed = Seaweed(self.folder / "seaweed", HUB)
        self.callback(self.seaweed.stop)
        self.proxy = Proxy(self.seaweed, address=HUB)
        self.callback(self.proxy.go_away)

        environment = {name: os.environ[name] for name in ("PATH", "HOME")}
        # Nomad runs itself again for each task, and would spend much of that start collecting.
        environment["GOGC"] = "400"
        self.secrets = self.seaweed.environment
        self.secrets |= {"AWS_ENDPOINT_URL": self.proxy.url, "AWS_MAX_ATTEMPTS": "2"}
        self.nodes = self.a, self.b = [
            Node(name, address, self.folder / name, environment)
            for name, address in {"a": "10.77.0.2", "b": "10.77.0.3"}.items()
        ]
        self.build_template()
        self.seaweed.launch()
        self.nomad = Nomad(self.folder)
        self.callback(self.nomad.stop)
        self.start_clients()
        self.share_template()
        self.start_services()

    def build_template(self):
        """Builds the test template on node A. It uses the base template's kernel, because no
        package mirror is reachable."""
        base = self.a.home / "templates/base"
        shutil.copytree(HOME / "templates/base", base, copy_function=os.link)
        rootfs = self.folder / "rootfs.tar"
        rootfs.write_bytes(busybox())
        size = ["--memory", GUEST_MIB, "--disk", "64M"]
        self.a.dayfly("template", "build", TEMPLATE, "--rootfs", rootfs, *size)
        shutil.rmtree(base)

    def share_template(self):
        self.seaweed.start()
        direct = {"environment": self.seaweed.environment}
        url = f"{STORE}/{TEMPLATE}"
        pushed = self.a.dayfly("template", "push", TEMPLATE, url, "--json", **direct)
        self.template_bytes = json.loads(pushed)["bytes_moved"]
        self.b.dayfly("template", "pull", url, **direct)

    def start_clients(self):
        self.nomad.wait_for_leader()
        room = ROOM * (GUEST_MIB + OVERHEAD_MIB) + SERVICE_MIB, ROOM * MHZ_PER_VCPU + SERVICE_MHZ
        clients = {node.name: start_client(node, *room) for node in self.nodes}
        for name, client in clients.items():
            self.nomad.wait_for_node(name, client)

    def start_services(self):
        self.key = self.a.dayfly("key", "create", "tests")
        self.run_sandbox_job()
        self.nomad.call("PUT", "/var/nomad/jobs/dayfly-service", {"Items": self.secrets})
        flags = ["--listen", f"0.0.0.0:{PORT}", "--allow-open-nomad"]
        self.run_job("service", store=STORE, prepare="none", flags=flags, memory_mib=SERVICE_MIB)
        for node in self.nodes:
            node.client = self.enter_context(node.connect(self.key))

    def run_job(self, name, **variables):
        self.nomad.run_job(JOBS / f"{name}.nomad.hcl", **{"dayfly": str(DAYFLY)} | variables)

    def run_sandbox_job(self, **variables):
        sizes = {"overhead_mib": OVERHEAD_MIB, "mhz_per_vcpu": MHZ_PER_VCPU}
        self.run_job("sandbox", **sizes | variables)

    def set_eligible(self, node, eligible):
        path = f"/node/{self.nomad.nodes()[node.name]['ID']}/eligibility"
        self.nomad.call("POST", path, {"Eligibility": "eligible" if eligible else "ineligible"})

    @contextmanager
    def only(self, node):
        """Makes Nomad place sandboxes only on this node until the block ends."""
        (other,) = set(self.nodes) - {node}
        self.set_eligible(other, False)
        try:
            yield
        finally:
            self.set_eligible(other, True)

    def create(self, on, through=None, **options):
        with self.only(on):
            client = options.pop("client", (through or on).client)
            box = Sandbox.create(client=client, **(options or {"template": TEMPLATE}))
        assert box.info.node == on.name
        return box

    def jobs(self):
        """Returns the ids of the Nomad jobs of sandboxes that have not ended."""
        jobs = self.nomad.get("/jobs")
        ours = [job for job in jobs if job["Type"] != "system" and not job["ParameterizedJob"]]
        return {job["ID"] for job in ours if job["Status"] != "dead"}

    def allocations(self, job):
        """Returns the job's pending and running allocations, which reserve room on a node."""
        found = self.nomad.get(f"/job/{job}/allocations")
        return [one for one in found if one["ClientStatus"] in ("pending", "running")]

    def wait_for_jobs(self, *boxes):
        wait_until(lambda: self.jobs() == set(map(job_of, boxes)))

    def wait_for_service(self, node):
        """Waits until Nomad wants exactly one service allocation on the node, and that allocation
        runs and answers."""

        def is_settled():
            found = self.nomad.get("/job/dayfly-service/allocations")
            here = [one for one in found if one["NodeName"] == node.name]
            live = [one for one in here if one["TaskStates"] and one["DesiredStatus"] == "run"]
            return [one["ClientStatus"] for one in live] == ["running"]

        wait_until(is_settled)
        wait_until(lambda: succeeds(node.client.me))

    def mend_store(self):
        self.proxy.rule = lambda request: None
        if not self.proxy.server:
            self.proxy.come_back()

    def logs(self):
        """Returns the paths of Nomad's logs, its tasks' logs and the audit logs."""
        patterns = ["nomad.log", "*/nomad.log", "*/nomad/alloc/*/alloc/logs/[!.]*"]
        patterns += ["*/home/service/audit.log"]
        return [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]
