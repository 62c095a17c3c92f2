#include "vmm/config.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"
#include "tests/unit/test.h"
#include "vmm/setup.h"

#define DATA_DRIVE "'drive_id':'data', 'path_on_host':'d', 'is_root_device':false"
#define ROOT_DRIVE "'drive_id':'root', 'path_on_host':'r', 'is_root_device':true"
#define INTERFACE "'iface_id':'eth0', 'host_dev_name':'tap0'"

static struct config config;

/* The next call frees the result. */
static json_t *json(const char *text)
{
    static json_t *value;

    json_decref(value);
    return value = test_json(text);
}

static int load(const char *text)
{
    return config_load(&config, json(text), &err);
}

TEST(an_empty_description_is_the_smallest_machine)
{
    assert_ok(load("{}"));
    ck_assert(config.vcpu_count == 1 && config.memory_mib == 128);
    ck_assert(!config.kernel_path && !config.vsock_path && !config.has_entropy &&
              !config.drive_count);
}

TEST(a_full_description_is_read_with_the_root_drive_first)
{
    assert_ok(load("{'machine-config':{'vcpu_count':32, 'mem_size_mib':8192, 'smt':false},"
                   "'boot-source':{'kernel_image_path':'k', 'initrd_path':null, 'boot_args':''},"
                   "'drives':[{" DATA_DRIVE ", 'io_engine':'Async', 'cache_type':'Writeback'},"
                   "{" ROOT_DRIVE ", 'layers':['a','b'], 'top':'t'}],"
                   "'vsock':{'guest_cid':3, 'uds_path':'v'}, 'entropy':{}}"));
    ck_assert(config.vcpu_count == 32 && config.memory_mib == 8192 && config.has_entropy);
    ck_assert(config.kernel_path && !config.initrd_path && config.guest_cid == 3);
    ck_assert_uint_eq(config.drive_count, 2);
    ck_assert_str_eq(config.drives[0].top, "t");
    ck_assert_int_eq(config.drives[0].io_engine, ENGINE_SYNC);
    ck_assert_str_eq(config.drives[1].id, "data");
    ck_assert_int_eq(config.drives[1].io_engine, ENGINE_ASYNC);
    ck_assert_int_eq(config.drives[1].cache_type, CACHE_WRITEBACK);
}

static const struct {
    const char *text, *message;
} faults[] = {
    {"{'machine':{}}", "\"machine\" is not a supported field"},
    {"{'machine-config':{'vcpu_count':0, 'mem_size_mib':2}}", "machine-config: \"vcpu_count\""},
    {"{'machine-config':{'vcpu_count':33, 'mem_size_mib':2}}", "from 1 to 32"},
    {"{'machine-config':{'vcpu_count':1, 'mem_size_mib':0}}", "mem_size_mib"},
    {"{'machine-config':{'vcpu_count':3, 'mem_size_mib':2, 'smt':true}}", "1 or even"},
    {"{'machine-config':{'vcpu_count':1, 'mem_size_mib':3, 'huge_pages':'2M'}}", "must be even"},
    {"{'machine-config':{'vcpu_count':1, 'mem_size_mib':2, 'cpu_level':'v2'}}", "\"x86-64-v2\""},
    {"{'balloon':{'amount_mib':129, 'deflate_on_oom':true}}", "does not fit in 128 MiB"},
    {"{'entropy':{'rate_limiter':{'ops':{'size':1}}}}", "rate_limiter: ops: \"refill_time\""},
    {"{'mmds-config':{'network_interfaces':[]}}", "at least one"},
    {"{'mmds-config':{'network_interfaces':['a']}}", "has no interface a"},
    {"{'mmds-config':{'network_interfaces':['a'], 'ipv4_address':'169.254.0.255'}}",
     "must be from"},
    {"{'boot-source':{'boot_args':'quiet'}}", "\"kernel_image_path\" is missing"},
    {"{'vsock':{'guest_cid':2, 'uds_path':'v'}}", "vsock: \"guest_cid\""},
    {"{'vsock':{'guest_cid':4294967295, 'uds_path':'v'}}", "vsock: \"guest_cid\""},
    {"{'drives':[7]}", "expected a JSON object"},
    {"{'drives':[{'drive_id':'a/b', 'path_on_host':'d', 'is_root_device':true}]}", "only letters"},
    {"{'drives':[{" ROOT_DRIVE ", 'partuuid':'1 init=/x'}]}", "\"partuuid\" has only"},
    {"{'drives':[{" DATA_DRIVE "}, {" DATA_DRIVE "}]}", "drive data: another drive has this id"},
    {"{'drives':[{" ROOT_DRIVE "}, {'drive_id':'b', 'path_on_host':'b', 'is_root_device':true}]}",
     "drive root is the root already"},
    {"{'drives':[{" DATA_DRIVE ", 'layers':['a']}]}", "needs a \"top\""},
    {"{'drives':[{" DATA_DRIVE ", 'is_read_only':true, 'top':'t'}]}", "takes no \"top\""},
    {"{'network-interfaces':[{'iface_id':'eth0'}]}", "\"host_dev_name\" is missing"},
    {"{'network-interfaces':[{'iface_id':'a/b', 'host_dev_name':'t'}]}", "only letters"},
    {"{'network-interfaces':[{" INTERFACE ", 'guest_mac':'02:00:00:00:00'}]}", "guest_mac"},
    {"{'network-interfaces':[{" INTERFACE ", 'guest_mac':'02:00:00:00:00:011'}]}", "guest_mac"},
    {"{'network-interfaces':[{" INTERFACE "}, {" INTERFACE "}]}", "another interface has the id"},
};

TEST_EACH(a_fault_is_named_and_changes_nothing, faults)
{
    assert_ok(load("{'boot-source':{'kernel_image_path':'before'}}"));
    assert_fails(load(faults[row].text), EINVAL, faults[row].message);
    ck_assert_str_eq(config.kernel_path, "before");
}

TEST(what_is_left_out_passes_only_if_it_asks_for_nothing)
{
    assert_ok(load("{'pmem':[], 'memory-hotplug':null, 'cpu-config':{'msr_modifiers':[]}}"));
    assert_fails(load("{'pmem':[{}]}"), ENOTSUP, "not supported: Dayfly has no pmem");
    assert_fails(load("{'cpu-config':{'kvm_capabilities':['!56']}}"), ENOTSUP, "CPU templates");
    assert_fails(load("{'cpu-config':'template.json'}"), ENOTSUP, "CPU templates");
}

TEST(the_report_loads_and_is_reported_the_same)
{
    assert_ok(load("{'boot-source':{'kernel_image_path':'k'}, 'entropy':{},"
                   "'drives':[{" DATA_DRIVE
                   ", 'rate_limiter':{'ops':{'size':1, 'refill_time':2}}}],"
                   "'network-interfaces':[{" INTERFACE ", 'mtu':9000}],"
                   "'balloon':{'amount_mib':1, 'deflate_on_oom':true},"
                   "'mmds-config':{'network_interfaces':['eth0']}}"));

    AUTO_JSON *first = config_describe(&config);
    assert_ok(config_load(&config, first, &err));

    AUTO_JSON *second = config_describe(&config);
    ck_assert(json_equal(first, second));
    ck_assert(config.interfaces[0].has_mmds && config.interfaces[0].mtu == 9000);
    ck_assert_uint_eq(config.drives[0].limiter.buckets[BUCKET_OPERATIONS].refill_ms, 2);
}

static int change(const char *section, const char *text, enum config_change how)
{
    return config_change_section(&config, section, json(text), how, &err);
}

static int change_drive(const char *text, enum config_change how)
{
    return config_change_drive(&config, json(text), how, &err);
}

TEST(a_merge_keeps_other_fields_and_a_replacement_does_not)
{
    assert_ok(load("{'boot-source':{'kernel_image_path':'k', 'initrd_path':'i'}}"));
    assert_ok(change("machine-config", "{'vcpu_count':2}", CONFIG_MERGE));
    ck_assert(config.vcpu_count == 2 && config.memory_mib == 128);
    assert_ok(change("boot-source", "{'kernel_image_path':'new'}", CONFIG_MERGE));
    ck_assert_str_eq(config.initrd_path, "i");
    assert_ok(change("boot-source", "{'kernel_image_path':'new'}", CONFIG_REPLACE));
    ck_assert_ptr_null(config.initrd_path);
}

TEST(a_cpu_level_is_reported_only_if_it_is_a_baseline)
{
    assert_ok(load("{'boot-source':{'kernel_image_path':'k'}}"));
    assert_ok(change("machine-config", "{'cpu_level':'host'}", CONFIG_MERGE));

    AUTO_JSON *plain = config_describe(&config);
    ck_assert_ptr_null(json_object_get(json_object_get(plain, "machine-config"), "cpu_level"));
    assert_ok(change("machine-config", "{'cpu_level':'x86-64-v3'}", CONFIG_MERGE));

    AUTO_JSON *baseline = config_describe(&config);
    assert_ok(config_load(&config, baseline, &err));
    ck_assert_int_eq(config.cpu_level, CPU_V3);
}

TEST(a_merge_cannot_add_a_device)
{
    assert_ok(load("{}"));
    assert_fails(change("vsock", "{'guest_cid':3, 'uds_path':'v'}", CONFIG_MERGE), EINVAL,
                 "has no vsock");
    assert_fails(change_drive("{" DATA_DRIVE "}", CONFIG_MERGE), EINVAL, "has no drive data");
}

TEST(a_refused_change_leaves_no_trace_in_the_description)
{
    assert_ok(load("{'drives':[{" DATA_DRIVE "}]}"));

    AUTO_JSON *before = json_deep_copy(config.document);
    assert_fails(change_drive("{'drive_id':'data', 'layers':['a']}", CONFIG_MERGE), EINVAL, "top");
    assert_fails(change_drive("{'drive_id':'new'}", CONFIG_REPLACE), EINVAL, "missing");
    ck_assert(json_equal(before, config.document));
}

TEST(drives_are_added_up_to_the_limit_and_replaced_by_id)
{
    char drive[128];

    for (int i = 0; i <= DEVICES_MAX; i++) {
        text_format(drive, sizeof drive,
                    "{'drive_id':'d%d', 'path_on_host':'old', 'is_root_device':false}", i);
        ck_assert_int_eq(change_drive(drive, CONFIG_REPLACE), i < DEVICES_MAX ? 0 : -1);
    }
    assert_ok(change_drive("{'drive_id':'d3', 'path_on_host':'new'}", CONFIG_MERGE));
    ck_assert_uint_eq(config.drive_count, DEVICES_MAX);
    ck_assert_str_eq(config.drives[3].path, "new");
    assert_fails(change("entropy", "{}", CONFIG_REPLACE), EINVAL, "at most 18 devices");
}

TEST(interfaces_are_added_up_to_the_limit_and_changed_by_id)
{
    char text[128];

    for (int i = 0; i <= DEVICES_MAX; i++) {
        text_format(text, sizeof text,
                    "{'iface_id':'eth%d', 'host_dev_name':'old', 'guest_mac':'02:aB:00:00:00:01'}",
                    i);
        ck_assert_int_eq(config_change_interface(&config, json(text), CONFIG_REPLACE, &err),
                         i < DEVICES_MAX ? 0 : -1);
    }
    assert_ok(config_change_interface(&config, json("{'iface_id':'eth1', 'host_dev_name':'new'}"),
                                      CONFIG_MERGE, &err));
    ck_assert_uint_eq(config.interface_count, DEVICES_MAX);
    ck_assert_str_eq(config.interfaces[0].tap, "old");
    ck_assert_str_eq(config.interfaces[1].tap, "new");
    ck_assert_str_eq(config.interfaces[1].mac, "02:aB:00:00:00:01");
}

TEST(a_file_that_is_crowded_with_values_is_refused_unparsed)
{
    static char text[CONFIG_SIZE_MAX];
    static struct machine machine;
    struct api api = {.machine = &machine};
    struct options options = {.metadata_file = "crowded", .metadata_max = 50 * KIB};
    char *end = stpcpy(text, "{\"drives\":[");

    while (end < text + sizeof text - 8)
        end = stpcpy(end, "{},");
    stpcpy(end, "{}]}");
    assert_ok(file_replace(AT_FDCWD, "crowded", text, strlen(text), &err));
    assert_fails(config_parse(&config, text, strlen(text), &err), EINVAL, "65536 values");
    assert_fails(setup_from_file(&api, "crowded", &err), EINVAL, "65536 values");
    assert_fails(setup_from_flags(&api, &options, &err), EFBIG, "values, and its limit is 51200");
}
