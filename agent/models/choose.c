/* From flags, variables, .env and agent.json to one model at one endpoint. */
#include <sys/stat.h>

#include "agent/models/dotenv.h"
#include "agent/models/provider.h"
#include "clients/c/http.h"
#include "clients/c/json_file.h"
#include "clients/c/url.h"
#include "common/paths.h"
#include "common/spelling.h"

enum { CONFIG_VERSION = 1 };

static const struct provider gemini_provider = {
    .name = "gemini",
    .protocol = &gemini_protocol,
    .model_prefix = "gemini-",
    .default_model = "gemini-3-flash-preview",
    .newer_model = "gemini-flash-latest",
    .default_base_url = "https://generativelanguage.googleapis.com",
    .base_variable = "GOOGLE_GEMINI_BASE_URL",
    .key_variables = {"GOOGLE_API_KEY", "GEMINI_API_KEY"},
};

static const struct provider openai_provider = {
    .name = "openai",
    .protocol = &responses_protocol,
    .model_prefix = "gpt-",
    .default_model = "gpt-5.4",
    .newer_model = "gpt-6.2-sol",
    .default_base_url = "https://api.openai.com/v1",
    .base_variable = "OPENAI_BASE_URL",
    .key_variables = {"OPENAI_API_KEY"},
};

static const struct provider anthropic_provider = {
    .name = "anthropic",
    .protocol = &anthropic_protocol,
    .model_prefix = "claude-",
    .default_model = "claude-sonnet-5-6",
    .newer_model = "claude-opus-5-6",
    .default_base_url = "https://api.anthropic.com",
    .base_variable = "ANTHROPIC_BASE_URL",
    .key_variables = {"ANTHROPIC_API_KEY", ANTHROPIC_TOKEN_VARIABLE},
};

static const struct provider ollama_provider = {
    .name = "ollama",
    .protocol = &ollama_protocol,
    .default_base_url = "http://localhost:11434",
    .base_variable = "OLLAMA_HOST",
    .base_suffix = OLLAMA_COMPATIBLE_PATH,
    .key_variables = {"OLLAMA_API_KEY"},
};

/* In order of preference, when several keys are present. */
static const struct provider *const providers[] = {&gemini_provider, &openai_provider,
                                                   &anthropic_provider, &ollama_provider};

struct settings {
    json_t *dotenv, *config; /* either may be NULL */
    char *config_path;
};

static void settings_release(struct settings *settings)
{
    json_decref(settings->dotenv);
    json_decref(settings->config);
    free(settings->config_path);
}

static bool settings_read_dotenv(struct settings *settings, struct error *err)
{
    struct stat status;
    size_t size;

    if (stat(".env", &status) != 0 || S_ISDIR(status.st_mode)) /* a virtualenv may have the name */
        return true;
    scoped_free char *bytes = path_read(".env", MIB, &size, err);
    if (!bytes)
        return false;
    settings->dotenv = dotenv_parse(bytes, size, err);
    return settings->dotenv || error_prefix(err, ".env");
}

/* A misspelt pin would silently pin nothing, so the file is read strictly. */
static bool settings_check_config(const struct settings *settings, struct error *err)
{
    static const char *const fields[] = {"version", "model", "endpoint", "send_charts", NULL};
    const char *field;
    const json_t *value;

    json_object_foreach(settings->config, field, value) {
        const char *const *known = fields;
        while (*known && !equal(*known, field))
            known++;
        bool is_flag = equal(field, "send_charts");
        if (!*known)
            return error_set(err, ERR_INVALID, "%s: unknown field \"%s\"; %s",
                             settings->config_path, field, spelling_advice(field, fields).text);
        if (!equal(field, "version") && !(is_flag ? json_is_boolean(value) : json_is_string(value)))
            return error_set(err, ERR_INVALID, "%s: \"%s\" must be %s", settings->config_path,
                             field, is_flag ? "true or false" : "a string");
    }
    if (json_object_get(settings->config, "endpoint") &&
        !json_object_get(settings->config, "model"))
        return error_set(err, ERR_INVALID, "%s: add \"model\": \"PROVIDER:NAME\" for the endpoint",
                         settings->config_path);
    return true;
}

/* The machine's file comes before the user's, so that an operator can pin the endpoint. */
static bool settings_read_config(struct settings *settings, struct error *err)
{
    scoped_free char *own = path_config_folder();
    bool is_pinned_for_all = access(SERVICE_CONFIG_FOLDER "/agent.json", F_OK) == 0;

    settings->config_path =
        xasprintf("%s/agent.json", is_pinned_for_all ? SERVICE_CONFIG_FOLDER : own);
    settings->config = json_file_read(settings->config_path, CONFIG_VERSION, err);
    return settings->config ? settings_check_config(settings, err) : err->kind == ERR_NOT_FOUND;
}

static const char *from_environment(const char *name)
{
    const char *value = name ? getenv(name) : NULL;

    return value && *value ? value : NULL;
}

static const char *setting(const struct settings *settings, const char *name)
{
    const char *value = from_environment(name);

    if (!value && name)
        value = json_get_text(settings->dotenv, name, NULL);
    return value && *value ? value : NULL;
}

static const char *present_key_variable(const struct settings *settings,
                                        const struct provider *provider)
{
    for (size_t i = 0; i < COUNT_OF(provider->key_variables); i++) {
        if (setting(settings, provider->key_variables[i]))
            return provider->key_variables[i];
    }
    return NULL;
}

static const struct provider *provider_by_settings(const struct settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        if (present_key_variable(settings, providers[i]))
            return providers[i];
    }
    return setting(settings, openai_provider.base_variable) ? &openai_provider : NULL;
}

/* Sets `name` to the model's, or to NULL if the choice names only a provider. */
static const struct provider *provider_by_choice(const char *choice, const char **name)
{
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        const struct provider *provider = providers[i];
        size_t length = strlen(provider->name);
        if (starts_with(choice, provider->name) && strchr(":", choice[length])) {
            *name = choice[length] && choice[length + 1] ? choice + length + 1 : NULL;
            return provider;
        }
        if (provider->model_prefix && starts_with(choice, provider->model_prefix)) {
            *name = choice;
            return provider;
        }
    }
    return NULL;
}

static bool model_set_name(struct model *model, const struct settings *settings, const char *choice,
                           struct error *err)
{
    const char *name = NULL;

    if (!choice)
        choice = setting(settings, "PADDOCK_MODEL");
    if (!choice)
        choice = json_get_text(settings->config, "model", NULL);
    if (!choice)
        model->provider = provider_by_settings(settings);
    else if (utf8_is_valid(choice, strlen(choice)))
        model->provider = provider_by_choice(choice, &name);
    if (!choice && !model->provider)
        return error_set(err, ERR_INVALID,
                         "no model is set up; set GEMINI_API_KEY, OPENAI_API_KEY or "
                         "ANTHROPIC_API_KEY (a .env file will do), or use --model ollama:NAME");
    if (!model->provider)
        return error_set(err, ERR_INVALID,
                         "the model \"%s\" names no provider; write it as PROVIDER:NAME, with "
                         "gemini, openai (or any compatible server), anthropic or ollama",
                         choice);
    if (!name)
        name = model->provider->default_model;
    if (!name)
        return error_set(err, ERR_INVALID, "name the model too, as in --model %s:NAME",
                         model->provider->name);
    model->name = xstrdup(name);
    model->label = xasprintf("%s:%s", model->provider->name, name);
    return true;
}

/* OLLAMA_HOST is often only a host, or only a port. Ollama's own service takes a key, over TLS. */
static char *ollama_host_spelled(const char *given)
{
    if (equal(given, "ollama.com") || starts_with(given, "ollama.com/") ||
        equal(given, "ollama.com:443"))
        return xasprintf("https://%s", given);
    bool lacks_port = !strpbrk(given, ":/") || ends_with(given, "]");
    return xasprintf("%s%s%s", *given == ':' ? "127.0.0.1" : "", given,
                     lacks_port && !strchr(given, '/') ? ":11434" : "");
}

static char *provider_base_url(const struct provider *provider, const char *given,
                               struct error *err)
{
    scoped_free char *spelled =
        provider == &ollama_provider ? ollama_host_spelled(given) : xstrdup(given);
    scoped_free char *url = url_base(spelled, err);
    const char *suffix = provider->base_suffix ? provider->base_suffix : "";

    return url ? xasprintf("%s%s", url, ends_with(url, suffix) ? "" : suffix) : NULL;
}

static bool model_set_endpoint(struct model *model, const struct settings *settings,
                               struct error *err)
{
    const struct provider *provider = model->provider;
    const char *given = setting(settings, provider->base_variable), *ignored;
    const char *pin = json_get_text(settings->config, "endpoint", NULL);
    const char *usual = pin ? pin : provider->default_base_url;

    model->base_url = provider_base_url(provider, given ? given : usual, err);
    if (!model->base_url && given && strstr(given, "api-version"))
        return error_set(err, ERR_INVALID,
                         "for Azure, set %s to https://RESOURCE.openai.azure.com/openai/v1, and "
                         "give the deployment as --model openai:NAME",
                         provider->base_variable);
    if (!model->base_url)
        return error_prefix(err, "%s", given ? provider->base_variable : settings->config_path);
    if (!pin)
        return true;

    const char *pinned_model = json_get_text(settings->config, "model", "");
    scoped_free char *pinned = provider_base_url(provider, pin, err);
    if (provider_by_choice(pinned_model, &ignored) != provider)
        return error_set(err, ERR_FORBIDDEN, "%s pins the endpoint of %s; use that provider",
                         settings->config_path, pinned_model);
    if (!equal(pinned, model->base_url))
        return error_set(err, ERR_FORBIDDEN, "%s pins the endpoint to %s; unset %s",
                         settings->config_path, pin, provider->base_variable);
    return true;
}

static bool is_at_openai(const struct model *model)
{
    scoped_free char *host = url_host(model->base_url);

    return host && (equal(host, "api.openai.com") || ends_with(host, ".api.openai.com"));
}

static bool model_set_protocol(struct model *model, const struct settings *settings,
                               struct error *err)
{
    const char *api = setting(settings, "PADDOCK_OPENAI_API");

    model->protocol = model->provider->protocol;
    if (model->provider == &ollama_provider)
        model->other_protocol = &chat_protocol;
    if (model->provider != &openai_provider)
        return true;
    if (api && !equal(api, "responses") && !equal(api, "chat"))
        return error_set(err, ERR_INVALID,
                         "PADDOCK_OPENAI_API is \"%s\"; set it to responses or chat", api);
    if (api ? equal(api, "chat") : !is_at_openai(model)) {
        model->protocol = &chat_protocol;
        model->other_protocol = api ? NULL : &responses_protocol;
    }
    return true;
}

static bool model_set_key(struct model *model, const struct settings *settings, struct error *err)
{
    const struct provider *provider = model->provider;
    const char *variable = model->key_variable = present_key_variable(settings, provider);
    bool is_vendor = equal(model->base_url, provider->default_base_url);

    if (!variable)
        return !is_vendor ||
               error_set(err, ERR_INVALID, "%s needs a key; set %s, or put it in .env",
                         model->label, provider->key_variables[0]);
    model->key = xstrdup(setting(settings, variable));
    if (!http_is_token(model->key))
        return error_set(err, ERR_INVALID,
                         "%s holds a space or a line break; set it to the key alone", variable);

    /* A .env file can come with a downloaded folder, and must not draw the user's key away. */
    bool dotenv_chose_server = setting(settings, provider->base_variable) &&
                               !from_environment(provider->base_variable) &&
                               !json_object_get(settings->config, "endpoint");
    bool dotenv_knows_key = equal(json_get_text(settings->dotenv, variable, NULL), model->key);
    if (dotenv_chose_server && !dotenv_knows_key && !is_vendor && !url_is_loopback(model->base_url))
        return error_set(err, ERR_FORBIDDEN,
                         ".env would send the %s of your environment to %s; if you mean that, "
                         "export %s too",
                         variable, model->base_url, provider->base_variable);
    return true;
}

struct model *model_choose(const char *choice, struct error *err)
{
    __attribute__((cleanup(settings_release))) struct settings settings = {0};
    struct model *model = xcalloc(1, sizeof *model);

    if (!settings_read_dotenv(&settings, err) || !settings_read_config(&settings, err) ||
        !model_set_name(model, &settings, choice, err) ||
        !model_set_endpoint(model, &settings, err) || !model_set_protocol(model, &settings, err) ||
        !model_set_key(model, &settings, err)) {
        model_release(&model);
        return NULL;
    }
    model->http = http_new();
    model->asks_for_usage = true;
    model->asks_for_cache = true;
    model->sees_images = !json_is_false(json_object_get(settings.config, "send_charts"));
    return model;
}

void model_release(struct model **model)
{
    if (!*model)
        return;
    http_free((*model)->http);
    free((*model)->name);
    free((*model)->label);
    free((*model)->base_url);
    free((*model)->key);
    free(*model);
    *model = NULL;
}
