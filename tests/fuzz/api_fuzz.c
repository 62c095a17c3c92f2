/* The HTTP server and the routes. An input is the size of each write, then a client's bytes. */
#include <errno.h>
#include <fcntl.h>

#include "base/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/driver.h"
#include "vmm/api/routes.h"
#include "vmm/paths.h"

static const struct {
    const char *route, *body;
} calls[] = {
    {"GET /", ""},
    {"PATCH /machine-config", "{'vcpu_count':2}"},
    {"PUT /machine-config", "{'vcpu_count':2,'mem_size_mib':64}"},
    {"PUT /boot-source", "{'kernel_image_path':'k'}"},
    {"PUT /vsock", "{'guest_cid':3,'uds_path':'v'}"},
    {"PUT /entropy", "{}"},
    {"PUT /balloon", "{'amount_mib':0,'deflate_on_oom':true,'free_page_reporting':true}"},
    {"PUT /drives/a", "{'drive_id':'a','path_on_host':'a','is_root_device':true}"},
    {"PUT /network-interfaces/a", "{'iface_id':'a','host_dev_name':'fd:a','mtu':68,'rx_rate_"
                                  "limiter':{'ops':{'size':1,'refill_time':1}}}"},
    {"PUT /mmds/config",
     "{'network_interfaces':['a'],'version':'V2','ipv4_address':'169.254.1.1'}"},
    {"PUT /mmds", "{'a':{'b':[1,'c']}}"},
    {"PATCH /mmds", "{'a':{'b':null}}"},
    {"PUT /cpu-config", "{'msr_modifiers':[]}"},
    {"PUT /logger", "{'level':'Off','module':'a::b','show_level':true}"},
    {"PUT /metrics", "{'metrics_path':'m'}"},
    {"PUT /serial", "{'rate_limiter':{'size':1,'refill_time':1}}"},
    {"PUT /descriptors/a", ""},
    {"PUT /actions", "{'action_type':'InstanceStart'}"},
    {"PATCH /vm", "{'state':'Paused'}"},
    {"PUT /snapshot/load",
     "{'snapshot_path':'s','mem_backend':{'backend_type':'File','backend_path':'m'},"
     "'mem_layers':['n'],'track_dirty_pages':true,"
     "'drive_overrides':[{'drive_id':'a','layers':['l']}],'vsock_override':{'uds_path':'v'}}"},
};

void fuzz_start(void)
{
    struct error err;
    char text[KIB];

    /* Without no_paths.c in place, fuzzing would not be safe. */
    MUST(path_open(scratch_folder(), O_RDONLY, &err) < 0 && err.code == ENOSYS);

    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        text_format(text, sizeof text,
                    "\x7f%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s"
                    "GET /vm/config HTTP/1.1\r\n\r\n",
                    calls[i].route, strlen(calls[i].body), calls[i].body);
        fuzz_seed_text(text);
    }
    fuzz_seed_text("\x03PUT /entropy HTTP/1.1\r\nExpect: 100-continue\r\n"
                   "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n");
}

/* Whatever was asked, a refusal must come with its reason, in JSON. */
static struct http_response handle(void *api, struct http_request *request)
{
    struct http_response response = api_handle(api, request);

    if (response.status >= 400) {
        struct error err;

        MUST(response.body);

        AUTO_JSON *fault = json_parse(response.body, strlen(response.body), &err);
        MUST(json_string_length(json_object_get(fault, "fault_message")) > 0);
    }
    return response;
}

void fuzz_one(struct input input)
{
    static struct machine machine;
    size_t step = 1 + input_number(&input, 1);
    struct api api = {&machine, "fuzz", METRICS_INIT, "0"};
    struct http_server server;
    struct error err;
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    MUST(machine_init(&machine,
                      &(struct machine_options){"no-kvm", .serial_fd = STDOUT_FILENO, .pagemap = -1,
                                                .userfaultfd = -1},
                      &err) == 0);
    machine.mmds.size_max = 256;
    MUST(http_open(&server, ends[0], &machine.loop, handle, &api, HTTP_BODY_MAX, &err) == 0);
    while (input.size > 0) {
        struct input piece = input_take(&input, step);

        if (socket_send(ends[1], piece.data, piece.size, NULL) < 0)
            break;
        loop_settle(&machine.loop);
        receive_text(ends[1]);
    }
    MUST(machine.state == MACHINE_NOT_STARTED);

    close(ends[1]);
    http_close(&server);
    loop_close(&machine.loop);
    metrics_close(&api.metrics);
    mmds_close(&machine.mmds);
    claims_close(&machine.claims);
    config_free(&machine.config);
}
