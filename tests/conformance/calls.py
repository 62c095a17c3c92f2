"""Valid API calls, as steps for Subject.play, and helpers that make variants of them."""

ABSENT = object()


def vary(step, expected=204, **fields):
    body = {key: value for key, value in (step[1] | fields).items() if value is not ABSENT}
    return step[0], body, expected


def refused(step, **fields):
    return vary(step, 400, **fields)


def shows(path, body):
    return f"GET {path}", None, body


def configured(section, value):
    return shows("/vm/config", {section: value})


def drive(name="a", **fields):
    body = {"drive_id": name, "path_on_host": "disk", "is_root_device": False}
    return f"PUT /drives/{name}", body | fields


def interface(name="a", **fields):
    return f"PUT /network-interfaces/{name}", {"iface_id": name, "host_dev_name": "tap0"} | fields


def action(name):
    return "PUT /actions", {"action_type": name}


BUCKET = {"size": 1000, "one_time_burst": 50, "refill_time": 100}
OTHER_BUCKET = {"size": 7, "one_time_burst": None, "refill_time": 9}
NO_BUCKET = {"size": 0, "refill_time": 0}
LIMITER = {"bandwidth": BUCKET, "ops": OTHER_BUCKET}

MACHINE = "PUT /machine-config", {"vcpu_count": 1, "mem_size_mib": 32}
KERNEL = "PUT /boot-source", {"kernel_image_path": "kernel", "boot_args": "acpi=off"}
VSOCK = "PUT /vsock", {"guest_cid": 3, "uds_path": "vsock"}
BALLOON = "PUT /balloon", {"amount_mib": 0, "deflate_on_oom": True}
ENTROPY = "PUT /entropy", {}
LOGGER = "PUT /logger", {"log_path": "other.log"}
METRICS = "PUT /metrics", {"metrics_path": "metrics"}
SERIAL = "PUT /serial", {"serial_out_path": "console"}
MMDS_CONFIG = "PUT /mmds/config", {"network_interfaces": ["a"], "version": "V2"}
START = action("InstanceStart")
FLUSH = action("FlushMetrics")
PAUSE = "PATCH /vm", {"state": "Paused"}
RESUME = "PATCH /vm", {"state": "Resumed"}
SAVE = "PUT /snapshot/create", {"snapshot_path": "../state", "mem_file_path": "../memory"}
BACKEND = {"backend_type": "File", "backend_path": "../memory"}
LOAD = "PUT /snapshot/load", {"snapshot_path": "../state", "mem_backend": BACKEND}
PATCH_DRIVE = "PATCH /drives/a", {"drive_id": "a"}
PATCH_INTERFACE = "PATCH /network-interfaces/a", {"iface_id": "a"}
PATCH_BALLOON = "PATCH /balloon", {"amount_mib": 4}
PATCH_STATISTICS = "PATCH /balloon/statistics", {"stats_polling_interval_s": 2}
BOOT = MACHINE, KERNEL, START
