#include "agent/models/catalog.h"

#include "agent/models/provider.h"
#include "clients/c/http.h"
#include "clients/c/json_file.h"

enum { MAX_NAMED = 5, LONGEST_NAME = 50, PATIENCE_S = 10 };

/* Vendors list these among the models that can hold a conversation. */
static const char *const other_work[] = {"audio",      "tts",   "image",  "embed",    "realtime",
                                         "transcribe", "-live", "search", "robotics", NULL};

static json_t *catalog_fetch(const struct model *model)
{
    const struct protocol *protocol = model->protocol;
    scoped_free char *url = xasprintf("%s%s", model->base_url, protocol->models_path);
    scoped_free char *key_header = model->key ? protocol->key_header(model) : NULL;
    struct http_request request = {.method = "GET",
                                   .url = url,
                                   .headers = {key_header, protocol->fixed_header},
                                   .ca_file = getenv("SSL_CERT_FILE"),
                                   .silence_limit_s = PATIENCE_S};
    scoped_http_reply reply = {0};
    struct error unlisted;

    if (http_exchange(model->http, &request, &reply, &unlisted) != HTTP_ANSWERED ||
        !http_succeeded(&reply))
        return NULL;
    return json_parse(text_string(&reply.body), reply.body.length);
}

static const char *entry_name(const json_t *entry)
{
    const char *name = json_get_text(entry, "id", json_get_text(entry, "name", ""));

    return starts_with(name, "models/") ? name + strlen("models/") : name;
}

static bool could_replace(const struct model *model, const char *name)
{
    return *name && strlen(name) <= LONGEST_NAME && !equal(name, model->name) &&
           !mentions(name, other_work);
}

/* Newest first, by whichever sign of age the vendor gives. */
static bool comes_before(const json_t *entry, const json_t *other)
{
    int64_t created = json_get_integer(entry, "created", 0);
    int64_t other_created = json_get_integer(other, "created", 0);

    if (created != other_created)
        return created > other_created;
    int order =
        strcmp(json_get_text(entry, "created_at", ""), json_get_text(other, "created_at", ""));
    return (order ? order : strcmp(entry_name(entry), entry_name(other))) > 0;
}

/* Those of the vendor's own family, if there are any, and otherwise all. */
static json_t *candidates(const struct model *model, const json_t *entries, const char *family)
{
    json_t *sorted = json_array(), *entry;
    size_t i;

    json_array_foreach(entries, i, entry) {
        size_t place = 0;
        if (!starts_with(entry_name(entry), family) || !could_replace(model, entry_name(entry)))
            continue;
        while (place < json_array_size(sorted) &&
               !comes_before(entry, json_array_get(sorted, place)))
            place++;
        json_array_insert(sorted, place, entry);
        json_array_remove(sorted, MAX_NAMED);
    }
    if (json_array_size(sorted) > 0 || !*family)
        return sorted;
    json_decref(sorted);
    return candidates(model, entries, "");
}

char *catalog_advice(const struct model *model)
{
    const struct provider *provider = model->provider;
    scoped_json *catalog = catalog_fetch(model);
    const json_t *entries = json_object_get(catalog, "data"), *entry;
    scoped_json *found = candidates(model, entries ? entries : json_object_get(catalog, "models"),
                                    provider->model_prefix ? provider->model_prefix : "");
    struct text advice = {0};
    size_t i;

    text_format(&advice, "check the name in --model, and %s", provider->base_variable);
    json_array_foreach(found, i, entry)
        text_format(&advice, "%s%s:%s", i ? ", " : "; the server has ", provider->name,
                    entry_name(entry));
    if (json_array_size(found) == 0 && provider->newer_model &&
        !equal(provider->newer_model, model->name))
        text_format(&advice, "; if it was retired, try --model %s:%s", provider->name,
                    provider->newer_model);
    return text_take(&advice);
}
