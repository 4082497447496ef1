#include "clients/c/credentials.h"

#include <ctype.h>

#include "clients/c/http.h"
#include "clients/c/json_file.h"
#include "clients/c/url.h"
#include "common/paths.h"

enum { LOGIN_VERSION = 1 };

static char *config_path(const char *name)
{
    scoped_free char *folder = path_config_folder();

    return xasprintf("%s/%s", folder, name);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

bool credentials_set_key(struct credentials *credentials, const char *key, const char *source,
                         struct error *err)
{
    key += strspn(key, " \t\r\n");
    size_t length = strlen(key);

    while (length > 0 && isspace((unsigned char)key[length - 1]))
        length--;
    credentials->key = xstrndup(key, length);
    credentials->key_source = xstrdup(source);
    if (length == 0 || !http_is_token(credentials->key))
        return error_set(err, ERR_UNAUTHORIZED,
                         "%s does not hold a key; a key is pdk_ and 40 hex digits", source);
    return true;
}

static bool credentials_take_admin_key(struct credentials *credentials, struct error *err)
{
    scoped_free char *state = path_state_folder();
    const char *folders[] = {state, SERVICE_STATE_FOLDER};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct error unreadable;
        scoped_free char *path = xasprintf("%s/admin.key", folders[i]);
        scoped_free char *key = path_read(path, KIB, NULL, &unreadable);
        if (key)
            return credentials_set_key(credentials, key, path, err);
    }
    return true;
}

bool credentials_find(struct credentials *credentials, struct error *err)
{
    const char *url = variable("PADDOCK_URL"), *key = variable("PADDOCK_API_KEY");
    const char *ca_file = variable("PADDOCK_CA_FILE");
    scoped_free char *path = config_path("login.json");
    scoped_json *login = json_file_read(path, LOGIN_VERSION, err);

    if (!login && err->kind != ERR_NOT_FOUND && !(url && key))
        return false;
    credentials->url = url_base(url ? url : json_get_text(login, "url", DEFAULT_DAEMON_URL), err);
    if (!credentials->url)
        return error_prefix(err, "%s", url ? "PADDOCK_URL" : path);

    bool is_stored_url = equal(credentials->url, json_get_text(login, "url", NULL));
    if (!ca_file && is_stored_url)
        ca_file = json_get_text(login, "ca_file", NULL);
    credentials->ca_file = ca_file ? xstrdup(ca_file) : NULL;

    if (key)
        return credentials_set_key(credentials, key, "PADDOCK_API_KEY", err);
    if (is_stored_url)
        return credentials_set_key(credentials, json_get_text(login, "key", ""), path, err);
    return !url_is_loopback(credentials->url) || credentials_take_admin_key(credentials, err);
}

bool credentials_store(const struct credentials *credentials, struct error *err)
{
    scoped_free char *folder = path_config_folder();
    scoped_free char *path = config_path("login.json");
    scoped_json *login = json_pack("{s:i}", "version", LOGIN_VERSION);

    if (!path_make_folders(folder, 0700, err))
        return false;
    json_set_text(login, "url", credentials->url);
    json_set_text(login, "key", credentials->key);
    if (credentials->ca_file) {
        size_t size;
        scoped_free char *copy = config_path("ca.pem");
        scoped_free char *authority = path_read(credentials->ca_file, 4 * MIB, &size, err);
        if (!authority || !path_write(copy, authority, size, 0600, err))
            return false;
        json_set_text(login, "ca_file", copy);
    }
    return json_file_write(path, login, err);
}

void credentials_release(struct credentials *credentials)
{
    free(credentials->url);
    free(credentials->key);
    free(credentials->key_source);
    free(credentials->ca_file);
    *credentials = (struct credentials){0};
}
