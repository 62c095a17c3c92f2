"""Every place where the suite expects one thing of Firecracker and another of Dayfly.

Besides these, no case reads the wording of a refusal or of the log, a returned object may have
more keys than a case names, and only the main counters of the metrics are looked at.
"""

from typing import Any, NamedTuple

# Besides a status, or the body of a 200, a call may be expected to get one of these.
DEPRECATED = "204 with a Deprecation header"
UNSUPPORTED = '400 that says "not supported"'


class Difference(NamedTuple):
    firecracker: Any
    dayfly: Any


APP_NAME = Difference("Firecracker", "Dayfly")

# What Dayfly leaves out.
STATIC_CPU_TEMPLATE = Difference(DEPRECATED, UNSUPPORTED)
CUSTOM_CPU_TEMPLATE = Difference(204, UNSUPPORTED)
PMEM = Difference(204, UNSUPPORTED)
MEMORY_HOTPLUG = Difference(204, UNSUPPORTED)
FREE_PAGE_HINTING = Difference(204, UNSUPPORTED)
VHOST_USER_WITHOUT_A_BACK_END = Difference(400, UNSUPPORTED)
DAMAGED_FIRECRACKER_STATE = Difference(400, UNSUPPORTED)
PCI_IS_REFUSED = Difference(False, True)
SECCOMP_FILTER_IS_REFUSED_UNREAD = Difference(False, True)

# What Dayfly adds.
DRIVE_OVERRIDES = Difference(400, 204)
SURVIVES_A_FAILED_LOAD = Difference(False, True)
CONFIG_WITH_A_BOM_BOOTS = Difference(False, True)
CONFIG_WITH_AN_UNKNOWN_SECTION_BOOTS = Difference(True, False)
CHUNKED_BODY = Difference(400, 204)

# The rest.
SERIAL_PATH_FAILS_AT_ONCE = Difference(False, True)
SIGXFSZ_ENDS_THE_PROCESS = Difference(True, False)
CLOSED_CONSOLE_COUNTER = Difference(("signals", "sigpipe"), ("uart", "missed_write_count"))
METADATA_INTEGER_PAST_63_BITS = Difference(204, 400)
