/* How a sandbox's HTTP request is read and changed on its way out. Nothing here uses a socket. */
#pragma once

#include "manager/network/head.h"
#include "manager/policy/network.h"

/* What a request to the proxy is for: CONNECT HOST:PORT, or any other method with an http:// URL.
 * `url` borrows from it. */
bool proxy_request_read(const struct head *request, struct url *url, struct error *err);

/* Has a plain request name only the host that was checked. An upstream proxy needs a whole URL. */
void request_address(struct head *request, const struct url *url, bool is_for_proxy);

/* Turns a request into one for the service's own URL, with its secret headers. `url` is then that
 * one, for request_address(). */
bool service_request_make(struct head *request, const struct service *service, struct url *url,
                          struct error *err);

/* Makes a redirect or a link within the service lead to its port in the sandbox. */
void service_response_adapt(struct head *response, const struct service *service);
