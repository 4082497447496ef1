#include "manager/policy/briefing.h"

#include <stdio.h>

#define PYPI "https://pypi.org/simple"

enum { LONGEST_HOSTS_PHRASE = 4000 };

static json_t *local_address(int port)
{
    return json_sprintf("127.0.0.1:%d", port);
}

/* The index as the sandbox reaches it, in a new string; or NULL. With none named, pip's own will
 * do if it is allowed. */
static json_t *index_address(const struct reach *reach)
{
    const char *text = reach->policy && reach->policy->index ? reach->policy->index : PYPI;
    struct error refusal;
    struct url index;

    if (!reach->policy || !url_parse(text, &index, &refusal))
        return NULL;
    const struct service *service = network_service_of(reach->policy->network, &index);
    if (!service)
        return reach_allows_host(reach, &index.endpoint, &refusal) ? json_string(text) : NULL;
    if (!reach_service_at(reach, service->local_port))
        return NULL;
    return json_sprintf("http://127.0.0.1:%d%s", service->local_port,
                        url_below(&service->url, &index));
}

static void service_summarise(FILE *out, const struct service *service)
{
    scoped_free char *variable = service_variable(service);
    const char *description = service->description;

    if (service->url_text)
        fprintf(out, " The HTTP service %s is at http://127.0.0.1:%d", service->name,
                service->local_port);
    else
        fprintf(out, " The TCP service %s, whose usual port is %d, is at 127.0.0.1:%d",
                service->name, service->url.endpoint.port, service->local_port);
    fprintf(out, " (HOST:PORT is in $%s)%s", variable,
            service->headers_file ? ", with its credentials added for you" : "");
    if (description)
        fprintf(out, ": %s", description);
    if (!description || !ends_with(description, "."))
        fputc('.', out);
}

static void packages_summarise(FILE *out, const struct reach *reach)
{
    scoped_json *index = index_address(reach);
    bool has_wheelhouse = reach->policy && reach->policy->wheelhouse;

    if (index)
        fprintf(out, " `pip install` can add packages from %s%s.", json_string_value(index),
                has_wheelhouse ? ", or from the wheels in " WHEELHOUSE : "");
    else if (has_wheelhouse)
        fputs(" `pip install` can add only the wheels that are in " WHEELHOUSE ".", out);
}

char *reach_summary(const struct reach *reach)
{
    scoped_free char *hosts = reach_hosts_phrase(reach, LONGEST_HOSTS_PHRASE);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    if (reach->allowed.count > 0)
        fprintf(out,
                "The sandbox reaches only these hosts, over HTTP or TLS through a proxy that is "
                "already set (port 443 unless named): %s.",
                hosts);
    else if (reach->service_count > 0)
        fputs("The sandbox reaches only its services.", out);
    else
        fputs("The sandbox has no network.", out);
    for (size_t i = 0; i < reach->service_count; i++)
        service_summarise(out, reach->services[i]);
    packages_summarise(out, reach);
    if (reach_previews(reach) != PREVIEWS_NONE)
        fputs(" The user can open a preview of a web server that you leave running on 127.0.0.1; "
              "tell them its port.",
              out);
    fclose(out);
    return text;
}

static void index_variables_add(json_t *variables, const struct reach *reach)
{
    json_t *index = index_address(reach);
    struct error never;
    struct url url;

    if (!index)
        return;
    json_object_set_new(variables, "PIP_INDEX_URL", index);
    if (url_parse(json_string_value(index), &url, &never) && !url.is_tls)
        json_object_set_new(variables, "PIP_TRUSTED_HOST", json_string(url_authority(&url).text));
}

json_t *reach_environment(const struct reach *reach)
{
    static const char *const proxies[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    static const char *const exceptions[] = {"no_proxy", "NO_PROXY"};
    json_t *variables = json_object();

    if (!reach_has_proxy(reach) && reach->service_count == 0)
        return variables;
    for (size_t i = 0; reach_has_proxy(reach) && i < COUNT_OF(proxies); i++)
        json_object_set_new(variables, proxies[i], json_sprintf("http://127.0.0.1:%d", PROXY_PORT));
    for (size_t i = 0; reach_has_proxy(reach) && i < COUNT_OF(exceptions); i++)
        json_object_set_new(variables, exceptions[i],
                            json_string("localhost,127.0.0.1,::1,0.0.0.0,sandbox"));
    for (size_t i = 0; i < reach->service_count; i++) {
        scoped_free char *variable = service_variable(reach->services[i]);
        json_object_set_new(variables, variable, local_address(reach->services[i]->local_port));
    }
    index_variables_add(variables, reach);
    scoped_free char *summary = reach_summary(reach);
    json_object_set_new(variables, "PADDOCK_NETWORK", json_string(summary));
    return variables;
}

static json_t *service_describe(const struct service *service)
{
    scoped_free char *variable = service_variable(service);

    return JSON_OBJECT_OF({
        {"name", json_string(service->name)},
        {"protocol", json_string(service->url_text ? "http" : "tcp")},
        {"address", local_address(service->local_port)},
        {"variable", json_string(variable)},
        {"description", json_or_null(json_string(service->description))},
    });
}

json_t *reach_describe(const struct reach *reach)
{
    json_t *allow = json_array(), *services = json_array();
    scoped_free char *summary = reach_summary(reach);

    for (size_t i = 0; i < reach->allowed.count; i++)
        json_array_append_new(allow,
                              json_string(endpoint_text(&reach->allowed.items[i], ANY_PORT).text));
    for (size_t i = 0; i < reach->service_count; i++)
        json_array_append_new(services, service_describe(reach->services[i]));
    return JSON_OBJECT_OF({
        {"allow", allow},
        {"services", services},
        {"index", json_or_null(index_address(reach))},
        {"previews", json_or_null(json_string(previews_names[reach_previews(reach)]))},
        {"summary", json_string(summary)},
    });
}

json_t *policy_describe(const struct policy *policy)
{
    scoped_reach reach = reach_of(policy, NULL);

    return JSON_OBJECT_OF({
        {"name", json_string(policy->name)},
        {"image", json_string(policy->image)},
        {"runtime", json_or_null(json_string(policy->runtime))},
        {"limits", limits_describe(&policy->limits)},
        {"preload", json_incref(policy->preload)},
        {"allowed_imports", json_or_null(json_incref(policy->allowed_imports))},
        {"datasets", policy_dataset_paths(policy)},
        {"wheelhouse", json_boolean(policy->wheelhouse != NULL)},
        {"standby", json_boolean(policy->standby)},
        {"keep_ms", policy->keep_ms ? json_integer(policy->keep_ms) : json_null()},
        {"max_wait_ms", json_integer(policy->max_wait_ms)},
        {"network", reach_describe(&reach)},
    });
}
