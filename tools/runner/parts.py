"""The suites, the parts that each is made of, and where each part runs."""

from dataclasses import dataclass, replace

PYTEST = ("/usr/bin/python3", "-m", "pytest")

# Each of these is a command that runs the rest of its line somewhere.
HERE = ("tools/on-host",)
SEALED = ("tools/on-host", "--sealed")
ON_KVM = ("tools/on-kvm",)
BESIDE_SERVICE = ("tools/beside-service",)


@dataclass(frozen=True)
class Part:
    """One run of pytest."""

    name: str
    paths: tuple[str, ...]
    place: tuple[str, ...]
    # Groups of tools/install.
    packages: str
    # Commands in tools that build what it needs.
    builds: tuple[str, ...] = ()
    # Only one rig runs at a time, so the parts that never start one run beside the others.
    uses_rig: bool = True
    marks: str = "not slow and not hybrid"
    options: tuple[str, ...] = ()
    pytest: tuple[str, ...] = PYTEST
    # A kernel of the rig, which the part then runs in even where there is hardware KVM.
    kernel: str | None = None
    # A build of tools/build whose programs take the place of the usual ones.
    instrument: str | None = None
    # The caller's filter need not match in every part.
    is_filtered: bool = False
    # If this is set, a skip for any other reason fails the part.
    allowed_skips: tuple[str, ...] | None = None


def _native(name: str, packages: str = "", builds: tuple[str, ...] = ()) -> Part:
    return Part(name, (f"tests/{name}",), HERE, packages, builds, uses_rig=False)


def _with_guests(name: str, packages: str = "", builds: tuple[str, ...] = ()) -> Part:
    return Part(name, (f"tests/{name}",), ON_KVM, f"guests {packages}", builds)


def _with_own_rig(name: str, packages: str = "", builds: tuple[str, ...] = ()) -> Part:
    return Part(name, (f"tests/{name}",), HERE, f"image rig {packages}", builds)


JOINING = "tests/cluster/test_cluster_joining.py"
CLUSTER_TOOLS = ("fetch-cluster-tools",)
BUILDER = "build-base dayfly-builder"

UNIT = _native("unit", "sanitize", ("build --sanitize",))
FUZZ = _native("fuzz", "sanitize", ("build --sanitize",))
NATIVE = _native("native")
CONFORMANCE = _native("conformance")
RUNNER = _native("runner")
STORE = Part("store", ("tests/cluster/store", JOINING), SEALED, "sdk", CLUSTER_TOOLS, False)

GUEST = _with_guests("guest")
FIRECRACKER = _with_guests("firecracker", "slim go", ("build-slim", "build-gosdk"))
BROWSER = _with_guests("browser", "sdk", ("build-base browser",))
CLUSTER = replace(
    _with_guests("cluster", "sdk", CLUSTER_TOOLS),
    options=tuple(f"--ignore={path}" for path in STORE.paths),
)
# beside-service has a Python of its own, with the third-party clients.
SERVICE = replace(
    _with_guests("service", "venv sdk proxy", ("build-base agent", BUILDER)),
    place=BESIDE_SERVICE,
    pytest=(),
)
WHOLE_SERVICE = replace(
    SERVICE, builds=(*SERVICE.builds, "build-base code-interpreter", *BROWSER.builds)
)
E2B = replace(
    SERVICE,
    name="e2b",
    paths=("tests/e2b",),
    builds=(*SERVICE.builds, "build-base code-interpreter"),
)
VIEW = Part(
    "view", ("tests/view",), BESIDE_SERVICE, "guests venv sdk browsers", (), False, pytest=()
)
WHOLE_VIEW = replace(VIEW, builds=BROWSER.builds, uses_rig=True)
# Of the rig's kernels, only the oldest has the memory and cpuset controllers on cgroup v1.
HYBRID = Part(
    "hybrid",
    (
        "tests/guest/test_jail.py",
        "tests/guest/test_cleanup.py",
        "tests/unit/test_programs.py::test_cgroup",
        "tests/firecracker/test_jailer.py::test_cgroup_v1_cpuset_inherits_what_is_not_given",
    ),
    (*ON_KVM, "tests/guest/on-hybrid-cgroups"),
    "image rig",
    marks="not slow and not unified",
    kernel="6.1",
)
RIG = _with_own_rig("rig")
SOAK = _with_guests("soak", "sdk")
POWER = _with_own_rig("power", builds=("build-base",))
INTEL = _native("intel", "image rig", ("build-base",))
INSTALL = replace(_with_own_rig("install", "sanitize venv sdk"), marks="")

SHORT = replace(GUEST, marks="not long and not slow")
LONG = replace(GUEST, name="guest-long", marks="long and not slow", builds=(BUILDER,))
SLOW = replace(
    GUEST,
    name="guest-slow",
    marks="slow",
    builds=(BUILDER, "build-base agent", "build-base docker"),
)

NO_PAGEMAP_SCAN = "PAGEMAP_SCAN needs Linux 6.7"
NO_PREFAULT = "KVM maps pages ahead from Linux 6.11 on"
RELEASE = [
    replace(FUZZ, name="fuzz-long", options=("--fuzz-seconds=20",)),
    SLOW,
    replace(WHOLE_SERVICE, name="service-slow", marks="slow"),
    replace(BROWSER, marks=""),
    replace(WHOLE_VIEW, name="view-guest", marks="slow"),
    replace(CLUSTER, name="cluster-whole", marks=""),
    replace(SHORT, name="guest-6.1", kernel="6.1", allowed_skips=(NO_PREFAULT, NO_PAGEMAP_SCAN)),
    replace(SHORT, name="guest-newest", kernel="newest"),
    *(replace(SHORT, name=f"guest-{name}", instrument=name) for name in ("address", "thread")),
    SOAK,
    POWER,
    INTEL,
    INSTALL,
]

SUITES = {
    "unit": [UNIT, FUZZ],
    "native": [NATIVE, RUNNER],
    "guest": [SHORT],
    "integration": [
        CONFORMANCE,
        STORE,
        VIEW,
        LONG,
        HYBRID,
        RIG,
        SERVICE,
        E2B,
        CLUSTER,
        FIRECRACKER,
    ],
    "release": [replace(part, allowed_skips=part.allowed_skips or ()) for part in RELEASE],
}
USUAL_SUITES = ["unit", "native", "guest"]

# The first whose path holds a file runs it.
BY_PATH = [
    *(UNIT, FUZZ, NATIVE, CONFORMANCE, RUNNER, STORE),
    *(replace(GUEST, builds=SLOW.builds), FIRECRACKER, BROWSER, CLUSTER),
    *(WHOLE_SERVICE, E2B, WHOLE_VIEW, RIG, SOAK, POWER, INTEL, INSTALL),
]
