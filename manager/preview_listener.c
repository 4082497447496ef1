#include "manager/preview_listener.h"

#include "common/log.h"
#include "manager/http/http.h"
#include "manager/network/tls.h"

/* Browsers take every name below "localhost" for loopback, with no DNS. */
static bool base_choose(const struct options *options, const char *bound, bool is_loopback,
                        struct preview_options *previews, struct error *err)
{
    previews->base = options->previews.url;
    if (*previews->base.endpoint.host)
        return true;
    previews->base.is_tls = previews->tls;
    if (!endpoint_parse(span_of_text(bound), ANY_PORT, &previews->base.endpoint, err) ||
        !is_loopback)
        return error_set(err, ERR_INVALID,
                         "previews on %s need a wildcard domain; name it with --preview-url, as in "
                         "https://preview.example.com",
                         bound);
    copy_text(previews->base.endpoint.host, sizeof previews->base.endpoint.host, "localhost");
    return true;
}

bool preview_listener_open(const struct options *options, struct preview_options *previews,
                           struct error *err)
{
    const struct preview_flags *flags = &options->previews;
    scoped_free char *bound = NULL;
    bool is_loopback;

    if (!flags->listen)
        return true;
    if (flags->tls_certificate) {
        previews->tls = tls_server_context(flags->tls_certificate, flags->tls_key, err);
        if (!previews->tls)
            return false;
    }
    previews->listener = http_listen(flags->listen, "--preview-listen", &bound, &is_loopback, err);
    if (previews->listener < 0 || !base_choose(options, bound, is_loopback, previews, err))
        return false;
    if (!is_loopback && !previews->tls && !options->allow_plain_http)
        return error_set(err, ERR_INVALID,
                         "on %s, previews would cross the network in the clear; add "
                         "--preview-tls-cert and --preview-tls-key, or --allow-plain-http if "
                         "something else protects them",
                         bound);
    log_info("previews.listening", "address", bound, "domain", url_authority(&previews->base).text);
    return true;
}

void preview_listener_clear(struct preview_options *previews)
{
    fd_release(&previews->listener);
    tls_context_free(previews->tls);
}
