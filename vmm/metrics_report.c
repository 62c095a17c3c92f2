/* Reports a machine's counters under Firecracker's names. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "virtio/block.h"
#include "virtio/net.h"
#include "virtio/rng.h"
#include "virtio/vsock.h"
#include "vmm/metrics.h"

#define NAME_MAX_SIZE 80

struct counter {
    const char *name;
    unsigned index;
};

/* One group of metrics. Readers expect all of Firecracker's names, so `others` lists those without
 * a counter. They are 0 unless the API counts them. A name that ends in "_agg" is a latency, and
 * has a minimum, a maximum and a sum. */
struct group {
    const char *name;
    struct counter counters[12];
    const char *others;
};

static const struct group block = {
    "block",
    {{"read_count", BLOCK_READS},
     {"read_bytes", BLOCK_READ_BYTES},
     {"write_count", BLOCK_WRITES},
     {"write_bytes", BLOCK_WRITTEN_BYTES},
     {"flush_count", BLOCK_FLUSHES},
     {"execute_fails", BLOCK_FAILURES},
     {"invalid_reqs_count", BLOCK_UNSUPPORTED},
     {"queue_event_count", COUNTER_NOTIFICATIONS},
     {"update_count", COUNTER_CONFIG_CHANGES},
     {"rate_limiter_throttled_events", COUNTER_HOLDS},
     {"event_fails", COUNTER_FAULTS}},
    "activate_fails cfg_fails no_avail_buffer rate_limiter_event_count update_fails read_agg "
    "write_agg io_engine_throttled_events remaining_reqs_count"};

static const struct group net = {
    "net",
    {{"rx_count", NET_RECEIVED},
     {"rx_packets_count", NET_RECEIVED},
     {"rx_bytes_count", NET_RECEIVED_BYTES},
     {"tx_count", NET_SENT},
     {"tx_packets_count", NET_SENT},
     {"tx_bytes_count", NET_SENT_BYTES},
     {"tap_write_fails", NET_REFUSED},
     {"tx_malformed_frames", NET_OVERSIZED},
     {"event_fails", COUNTER_FAULTS},
     {"rx_rate_limiter_throttled", COUNTER_HOLDS + NET_RECEIVE},
     {"tx_rate_limiter_throttled", COUNTER_HOLDS + NET_TRANSMIT}},
    "activate_fails cfg_fails mac_address_updates no_rx_avail_buffer no_tx_avail_buffer "
    "rx_queue_event_count rx_event_rate_limiter_count rx_tap_event_count rx_fails tap_read_fails "
    "tap_write_agg tx_fails tx_queue_event_count tx_rate_limiter_event_count tx_spoofed_mac_count "
    "tx_remaining_reqs_count"};

static const struct group vsock = {
    "vsock",
    {{"rx_packets_count", VSOCK_RECEIVED},
     {"rx_bytes_count", VSOCK_RECEIVED_BYTES},
     {"tx_packets_count", VSOCK_SENT},
     {"tx_bytes_count", VSOCK_SENT_BYTES},
     {"conns_added", VSOCK_OPENED},
     {"conns_removed", VSOCK_CLOSED}},
    "activate_fails cfg_fails rx_queue_event_fails tx_queue_event_fails ev_queue_event_fails "
    "muxer_event_fails conn_event_fails rx_queue_event_count tx_queue_event_count conns_killed "
    "killq_resync tx_flush_fails tx_write_fails rx_read_fails"};

static const struct group entropy = {"entropy",
                                     {{"entropy_bytes", RNG_BYTES},
                                      {"entropy_event_count", COUNTER_NOTIFICATIONS},
                                      {"entropy_event_fails", COUNTER_FAULTS},
                                      {"entropy_rate_limiter_throttled", COUNTER_HOLDS}},
                                     "activate_fails host_rng_fails rate_limiter_event_count"};

static const struct group balloon = {
    "balloon",
    {{"inflate_count", BALLOON_INFLATIONS},
     {"deflate_count", BALLOON_DEFLATIONS},
     {"stats_updates_count", BALLOON_UPDATES},
     {"free_page_report_count", BALLOON_REPORTS},
     {"free_page_report_freed", BALLOON_REPORTED_BYTES},
     {"event_fails", COUNTER_FAULTS}},
    "activate_fails stats_update_fails free_page_report_fails free_page_hint_count "
    "free_page_hint_freed free_page_hint_fails"};

static const struct group interrupts = {
    "interrupts",
    {{"triggers", COUNTER_INTERRUPTS}, {"config_updates", COUNTER_CONFIG_CHANGES}},
    ""};

static const struct group vcpu = {
    "vcpu",
    {{"exit_io_in", MACHINE_PORT_READS},
     {"exit_io_out", MACHINE_PORT_WRITES},
     {"exit_mmio_read", MACHINE_MMIO_READS},
     {"exit_mmio_write", MACHINE_MMIO_WRITES},
     {"failures", MACHINE_VCPU_FAILURES}},
    "kvmclock_ctrl_fails exit_io_in_agg exit_io_out_agg exit_mmio_read_agg exit_mmio_write_agg"};

static const struct group i8042 = {"i8042",
                                   {{"read_count", MACHINE_KEYBOARD_READS},
                                    {"write_count", MACHINE_KEYBOARD_WRITES},
                                    {"reset_count", MACHINE_KEYBOARD_RESETS}},
                                   "error_count missed_read_count missed_write_count"};

static const struct group uart = {"uart",
                                  {{"read_count", SERIAL_READ},
                                   {"write_count", SERIAL_WRITTEN},
                                   {"missed_write_count", SERIAL_LOST},
                                   {"rate_limiter_dropped_bytes", SERIAL_OVER_LIMIT}},
                                  "error_count flush_count missed_read_count"};

static const struct group mmds = {"mmds",
                                  {{"rx_accepted", MMDS_FRAMES_RECEIVED},
                                   {"rx_count", MMDS_FRAMES_RECEIVED},
                                   {"rx_accepted_err", MMDS_FRAMES_MALFORMED},
                                   {"rx_accepted_unusual", MMDS_FRAMES_UNUSUAL},
                                   {"tx_count", MMDS_FRAMES_SENT},
                                   {"tx_frames", MMDS_FRAMES_SENT},
                                   {"tx_bytes", MMDS_BYTES_SENT},
                                   {"connections_created", MMDS_OPENED},
                                   {"connections_destroyed", MMDS_CLOSED},
                                   {"rx_no_token", MMDS_TOKENS_MISSING},
                                   {"rx_invalid_token", MMDS_TOKENS_INVALID}},
                                  "rx_bad_eth tx_errors"};

static const struct {
    const char *name, *others;
} groups_without_counters[] = {
    {"api_server", "process_startup_time_us process_startup_time_cpu_us"},
    {"deprecated_api", "deprecated_http_api_calls"},
    {"get_api_requests",
     "instance_info_count machine_cfg_count mmds_count vmm_version_count hotplug_memory_count"},
    {"put_api_requests",
     "actions_count actions_fails boot_source_count boot_source_fails drive_count drive_fails "
     "logger_count logger_fails machine_cfg_count machine_cfg_fails cpu_cfg_count cpu_cfg_fails "
     "metrics_count metrics_fails network_count network_fails mmds_count mmds_fails vsock_count "
     "vsock_fails pmem_count pmem_fails serial_count serial_fails hotplug_memory_count "
     "hotplug_memory_fails"},
    {"patch_api_requests",
     "drive_count drive_fails network_count network_fails machine_cfg_count machine_cfg_fails "
     "mmds_count mmds_fails hotplug_memory_count hotplug_memory_fails pmem_count pmem_fails"},
    {"latencies_us", "full_create_snapshot diff_create_snapshot load_snapshot pause_vm resume_vm "
                     "vmm_full_create_snapshot vmm_diff_create_snapshot vmm_load_snapshot "
                     "vmm_pause_vm vmm_resume_vm"},
    {"logger", "missed_metrics_count metrics_fails missed_log_count rate_limited_log_count"},
    {"seccomp", "num_faults"},
    {"signals", "sigbus sigsegv sigxfsz sigxcpu sigpipe sighup sigill"},
    {"vmm", "panic_count"},
    {"pmem", "activate_fails cfg_fails event_fails queue_event_count rate_limiter_throttled_events "
             "rate_limiter_event_count"},
    {"memory_hotplug",
     "activate_fails queue_event_fails queue_event_count plug_agg plug_count plug_bytes plug_fails "
     "unplug_agg unplug_count unplug_bytes unplug_fails unplug_discard_fails unplug_all_agg "
     "unplug_all_count unplug_all_fails state_agg state_count state_fails"},
};

static json_t *zeros(const char *names)
{
    json_t *object = json_object();

    for (size_t length; (length = strcspn(names, " ")) > 0; names += length + !!names[length]) {
        bool is_latency = length > 4 && text_after(names + length - 4, "_agg");

        json_object_setn_new(object, names, length,
                             is_latency
                                 ? json_pack("{si si si}", "min_us", 0, "max_us", 0, "sum_us", 0)
                                 : json_integer(0));
    }
    return object;
}

static void add_group(json_t *report, const char *name, const struct group *group,
                      const uint64_t *counts)
{
    json_t *object = zeros(group->others);

    for (const struct counter *counter = group->counters; counter->name; counter++)
        json_object_set_new(object, counter->name,
                            json_integer((json_int_t)MIN(counts[counter->index], INT64_MAX)));
    json_object_set_new(report, name, object);
}

/* Adds a group with the summed counters of `count` devices, any of which may be NULL. */
static void add_sum(json_t *report, const struct group *group, struct device *const *devices,
                    unsigned count)
{
    uint64_t sum[DEVICE_COUNTERS_MAX] = {0};

    for (unsigned i = 0; i < count; i++) {
        for (size_t counter = 0; devices[i] && counter < DEVICE_COUNTERS_MAX; counter++)
            sum[counter] += devices[i]->counts[counter];
    }
    add_group(report, group->name, group, sum);
}

static void add_one(json_t *report, const struct group *group, const char *id,
                    const struct device *device)
{
    char name[NAME_MAX_SIZE];

    text_format(name, sizeof name, "%s_%s", group->name, id);
    add_group(report, name, group, device->counts);
}

static void take_devices(json_t *report, struct devices *devices, const struct config *config)
{
    unsigned interface_count = devices->interfaces ? config->interface_count : 0;

    for (unsigned i = 0; i < devices->drive_count; i++)
        add_one(report, &block, config->drives[i].id, devices->each[i]);
    for (unsigned i = 0; i < interface_count; i++)
        add_one(report, &net, config->interfaces[i].id, devices->interfaces[i]);
    add_sum(report, &block, devices->each, devices->drive_count);
    add_sum(report, &net, devices->interfaces, interface_count);
    add_sum(report, &vsock, &devices->vsock, 1);
    add_sum(report, &entropy, &devices->entropy, 1);
    add_sum(report, &balloon, &devices->balloon, 1);
    add_sum(report, &interrupts, devices->each, devices->count);
    devices_forget_counts(devices);
}

/* Reads and resets counters atomically, because the vCPU threads update them. */
static void take_shared(_Atomic uint64_t *counts, size_t count, uint64_t *taken)
{
    for (size_t i = 0; i < count; i++)
        taken[i] = atomic_exchange(&counts[i], 0);
}

json_t *metrics_take_report(struct machine *machine)
{
    json_t *report =
        json_pack("{sI}", "utc_timestamp_ms", (json_int_t)(clock_ns(CLOCK_REALTIME) / NS_PER_MS));
    uint64_t of_machine[MACHINE_COUNTERS], of_serial[SERIAL_COUNTERS];

    for (size_t i = 0; i < ARRAY_LEN(groups_without_counters); i++)
        json_object_set_new(report, groups_without_counters[i].name,
                            zeros(groups_without_counters[i].others));
    take_devices(report, &machine->devices, &machine->config);

    take_shared(machine->counts, MACHINE_COUNTERS, of_machine);
    take_shared(machine->serial.counts, SERIAL_COUNTERS, of_serial);
    add_group(report, vcpu.name, &vcpu, of_machine);
    add_group(report, i8042.name, &i8042, of_machine);
    add_group(report, uart.name, &uart, of_serial);
    add_group(report, mmds.name, &mmds, machine->mmds.counts);
    memset(machine->mmds.counts, 0, sizeof machine->mmds.counts);
    return report;
}
