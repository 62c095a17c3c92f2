/* The calls about a key's stored secrets. */
#include "service/broker/call.h"

int call_set_secret(struct call *call)
{
    return dayfly_secret_set(call->key.id, call->request.create.own_secrets[0]);
}

int call_remove_secret(struct call *call)
{
    return dayfly_secret_remove(call->key.id, call->request.name);
}

static int send_secret(void *call, const struct dayfly_secret *secret)
{
    return call_send_item(call, SECRET_DESCRIBE(secret));
}

int call_list_secrets(struct call *call)
{
    return dayfly_secret_list(call->key.id, send_secret, call);
}
