"""The slim kernel with a shell on its console, under any VMM that has Firecracker's API."""

import socket

from vmm_process import TIMEOUT, Snapshot, Vmm, wait_until
from vmm_shell import PROMPT, Shell

MEMORY_MIB = 96
BOOT_ARGS = "console=ttyS0 quiet reboot=k panic=1 pci=off i8042.noaux i8042.nomux i8042.dumbkbd"
ECHO_PORT = 7


def drive(name, path, **fields):
    body = {"drive_id": name, "path_on_host": path, "is_root_device": False, "is_read_only": False}
    return {f"/drives/{name}": body | fields}


def interface(name, tap, **fields):
    return {f"/network-interfaces/{name}": {"iface_id": name, "host_dev_name": tap.name, **fields}}


def balloon(**fields):
    return {"/balloon": {"amount_mib": 0, "deflate_on_oom": False, **fields}}


def vsock():
    """Returns the configuration of a vsock device whose socket is in the VMM's directory."""
    return {"/vsock": {"guest_cid": 3, "uds_path": "vsock"}}


class MicroVm(Shell):
    def __init__(self, folder, *, program, kernel, root):
        self.program, self.kernel, self.root = program, kernel, root
        super().__init__(folder, "--api-sock", "api", "--log-path", "log", "--level", "Warning")
        wait_until(self._reach_api)

    def _reach_api(self):
        assert self.process.poll() is None, self.log
        try:
            return Vmm.connect(self, self.folder / "api")
        except (FileNotFoundError, ConnectionRefusedError):
            return False

    def boot(self, *devices, acpi=False, boot_args="", **machine):
        """Boots from a read-only root drive. Each of `devices` maps API routes to bodies to PUT."""
        self.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": MEMORY_MIB, **machine})
        boot_args = f"{BOOT_ARGS} {'' if acpi else 'acpi=off'} {boot_args}"
        self.put("/boot-source", {"kernel_image_path": self.kernel, "boot_args": boot_args})
        routes = drive("root", self.root, is_root_device=True, is_read_only=True)
        for device in devices:
            routes |= device
        for route, body in routes.items():
            self.put(route, body)
        self.start()
        self.read_until(PROMPT)
        return self

    def load(self, snapshot, **fields):
        super().load(snapshot, **fields)
        # Firecracker may repeat the byte that the console was sending at the save.
        self.run(":")
        return self

    def patch(self, path, **body):
        self.request("PATCH", path, body)

    def save_diff(self, name):
        """Pauses the machine, takes a diff snapshot and returns it. The machine stays paused."""
        diff = Snapshot(self.folder / f"{name}.state", self.folder / f"{name}.memory")
        paths = {"snapshot_path": diff.state, "mem_file_path": diff.memory}
        self.pause()
        self.put("/snapshot/create", {"snapshot_type": "Diff", **paths})
        return diff

    def host_kib(self, field):
        """Returns a memory field of the VMM's /proc/PID/status, in KiB."""
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(f"{field}:"))

    def guest_kib(self, field):
        return int(self.run(f"grep ^{field}: /proc/meminfo").split()[1])

    def await_success(self, command):
        wait_until(lambda: self.attempt(command)[0] == 0)

    def first_line(self, disk):
        """Returns the first line on a disk, read with direct I/O to bypass the guest's cache."""
        return self.run(f"dd if=/dev/{disk} bs=512 count=1 iflag=direct status=none | head -n 1")

    def write_line(self, disk, text):
        command = f"echo {text} | dd of=/dev/{disk} conv=sync,fsync status=none"
        return self.attempt(command)[0] == 0

    def keep_random(self, name, kib=1024):
        """Puts a file in the guest's memory, and returns its digest."""
        self.run(f"head -c {kib}k /dev/urandom >/tmp/{name}")
        return self.digest(name)

    def digest(self, name):
        return self.run(f"md5sum </tmp/{name}").split()[0]

    def touch_memory(self, mib):
        """Makes the host back that much of the guest's free memory."""
        self.run(f"dd if=/dev/zero of=/dev/null bs={mib}M count=1 status=none")

    def set_balloon(self, mib):
        """Sets the balloon's target and waits until the guest reaches it. Statistics must be on."""
        self.patch("/balloon", amount_mib=mib)
        wait_until(lambda: self.get("/balloon/statistics")["actual_pages"] == mib * 256)

    def bring_up(self, name, tap):
        self.run(f"ip address add {tap.guest}/24 dev {name} && ip link set {name} up")

    def pings(self, tap):
        return self.attempt(f"ping -c 1 -w {TIMEOUT // 2} {tap.host}")[0] == 0

    def echo_over_vsock(self, data):
        with self.connect(ECHO_PORT) as stream, stream.makefile("rb") as answer:
            stream.sendall(data)
            return answer.read(len(data))

    def send_over_vsock(self, text, port=9):
        """Sends text from the guest over vsock, and returns what the host receives."""
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(TIMEOUT)
            listener.bind(f"{self.folder}/vsock_{port}")
            listener.listen()
            self.run(f"printf {text} | vsock_peer send {port}")
            with listener.accept()[0] as stream, stream.makefile() as received:
                return received.read()
