/* Fuzzes the parser of config files. An accepted config must be within the limits, and must be
 * accepted again in the form that a snapshot stores. */
#include "tests/fuzz/fuzz.h"
#include "vmm/config.h"

void fuzz_start(void)
{
    fuzz_seed_text("{'machine-config':{'vcpu_count':2,'mem_size_mib':256,'smt':false,"
                   "'cpu_level':'x86-64-v2'},"
                   "'boot-source':{'kernel_image_path':'k','initrd_path':null,'boot_args':'ro'},"
                   "'vsock':{'guest_cid':3,'uds_path':'v'},'entropy':{}}");
    fuzz_seed_text("{'network-interfaces':[{'iface_id':'a','host_dev_name':'t','mtu':68,"
                   "'tx_rate_limiter':{'ops':{'size':1,'refill_time':1,'one_time_burst':1}}}],"
                   "'mmds-config':{'network_interfaces':['a'],'ipv4_address':'169.254.1.1'},"
                   "'balloon':{'amount_mib':1,'deflate_on_oom':true},'pmem':[],'cpu-config':{}}");
    fuzz_seed_text("{'drives':[{'drive_id':'a','path_on_host':'a','is_root_device':false,"
                   "'is_read_only':true,'io_engine':'Sync','cache_type':'Writeback'},"
                   "{'drive_id':'b','path_on_host':'b','is_root_device':true,'partuuid':'1-2',"
                   "'layers':['l'],'top':'t'}]}");
}

void fuzz_one(struct input input)
{
    AUTO(config_free) struct config config = {0};
    struct error err;

    if (config_parse(&config, input.data, input.size, &err) < 0)
        return;
    MUST(config.vcpu_count >= 1 && config.vcpu_count <= VCPUS_MAX);
    MUST(config.cpu_level <= CPU_V4);
    MUST(config.drive_count <= DEVICES_MAX);
    for (unsigned i = 1; i < config.drive_count; i++)
        MUST(!config.drives[i].is_root);

    AUTO_FREE char *text = json_dumps(config.document, JSON_COMPACT);
    MUST(text && config_parse(&config, text, strlen(text), &err) == 0);

    AUTO_JSON *described = config_describe(&config);
    MUST(!config.kernel_path || config_load(&config, described, &err) == 0);
}
