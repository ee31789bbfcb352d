#include "proxy/worker/leaves.h"

#include "certs/leaf_cache.h"
#include "common/wire.h"
#include "proxy/worker/worker.h"

/* A leaf that the keeper has been asked for. */
struct order {
    struct table_entry entry;
    struct host host;
    LIST_HEAD(, leaf_request) requests;
};

static EVP_PKEY *key;
static certificate_list *chain;
static struct leaf_cache cache;
static struct table orders;

bool leaves_set_key(struct slice der)
{
    key = private_key_import(der);
    return key != NULL;
}

EVP_PKEY *leaves_key(void)
{
    return key;
}

void leaves_forget(void)
{
    leaf_cache_clear(&cache);
}

bool leaves_set_chain(struct slice body)
{
    leaves_forget();
    certificate_list_free(TAKE(chain));
    for (struct cursor cursor = {body, false}; cursor_has_more(&cursor);) {
        X509 *certificate = certificate_import(cursor_take(&cursor));
        if (!certificate)
            return false;
        certificate_list_add(&chain, certificate);
    }
    return true;
}

/* The request gets the chain now, since the CA may change before its task runs. */
static void give(struct leaf_request *request, X509 *leaf)
{
    request->leaf = leaf && X509_up_ref(leaf) ? leaf : NULL;
    request->chain = leaf && chain ? allocated(X509_chain_up_ref(chain)) : NULL;
}

static struct order *order_for(const struct host *host)
{
    struct table_entry *entry = table_find(&orders, host_name(host));
    if (entry)
        return CONTAINER_OF(entry, struct order, entry);
    struct order *order = allocate(sizeof *order);
    order->host = *host;
    table_insert(&orders, &order->entry, host_name(&order->host));
    channel_send(&worker.keeper, ASK_LEAF, host_name(host));
    return order;
}

void leaf_request_start(struct leaf_request *request, const struct host *host, struct task *task)
{
    *request = (struct leaf_request){.task = task};
    give(request, leaf_cache_get(&cache, host_name(host), clock_wall()));
    if (request->leaf)
        return;
    struct order *order = order_for(host);
    request->waiting = true;
    LIST_INSERT_HEAD(&order->requests, request, link);
}

void leaf_request_end(struct leaf_request *request)
{
    if (request->waiting)
        LIST_REMOVE(request, link);
    request->waiting = false;
    X509_free(TAKE(request->leaf));
    certificate_list_free(TAKE(request->chain));
}

void leaves_deliver(struct slice host, struct slice der)
{
    struct table_entry *entry = table_find(&orders, host);
    if (!entry)
        return;
    struct order *order = CONTAINER_OF(entry, struct order, entry);
    X509 *leaf = certificate_import(der);
    if (leaf)
        leaf_cache_put(&cache, host, leaf);
    else
        ERR_clear_error();

    for (struct leaf_request *request; (request = LIST_FIRST(&order->requests));) {
        leaf_request_end(request);
        give(request, leaf);
        task_post(request->task);
    }
    table_remove(&orders, entry);
    free(order);
}
