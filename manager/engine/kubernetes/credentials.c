#include "manager/engine/kubernetes/credentials.h"

#include <ctype.h>
#include <libgen.h>

#include "common/paths.h"
#include "manager/policy/document.h"
#include "manager/policy/placement.h"

#define ACCOUNT_FOLDER "/var/run/secrets/kubernetes.io/serviceaccount"

/* The caller frees it. */
static char *line_read(const char *path, struct error *err)
{
    char *text = path_read(path, MIB, NULL, err);

    if (text)
        text[strcspn(text, "\r\n")] = '\0';
    return text;
}

static bool account_read(struct credentials *credentials, const char *host, struct error *err)
{
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    bool is_ipv6 = strchr(host, ':') != NULL;

    credentials->source = xstrdup("this pod's service account");
    credentials->server = xasprintf("https://%s%s%s:%s", is_ipv6 ? "[" : "", host,
                                    is_ipv6 ? "]" : "", port ? port : "443");
    credentials->authority.file = xstrdup(ACCOUNT_FOLDER "/ca.crt");
    credentials->token.file = xstrdup(ACCOUNT_FOLDER "/token");
    credentials->namespace = line_read(ACCOUNT_FOLDER "/namespace", err);
    return credentials->namespace ||
           error_prefix(err,
                        "this pod has no service account token; mount one, or pass --kubeconfig");
}

/* NULL if it is missing or empty, which kubectl takes alike. */
static const char *text_at(struct document *document, yaml_node_t *mapping, const char *key)
{
    const yaml_node_t *node = document_find(document, mapping, key, NULL);

    return node && node->type == YAML_SCALAR_NODE && node->data.scalar.length > 0
               ? (const char *)node->data.scalar.value
               : NULL;
}

/* The `cluster` of the item of `clusters` that has this name, and so on for each `kind`. */
static yaml_node_t *entry_find(struct document *document, const char *kind, const char *name)
{
    scoped_free char *plural = xasprintf("%ss", kind);
    yaml_node_t *root = document_root(document),
                *list = document_find(document, root, plural, root);

    if (list->type == YAML_SEQUENCE_NODE) {
        for (yaml_node_item_t *item = list->data.sequence.items.start;
             item < list->data.sequence.items.top; item++) {
            yaml_node_t *entry = document_node(document, *item);
            if (equal(text_at(document, entry, "name"), name))
                return document_find(document, entry, kind, entry);
        }
    }
    document_fail(document, list, "there is no %s named \"%.100s\"; check `kubectl config view`",
                  kind, name ? name : "");
    return NULL;
}

/* A relative path starts from the kubeconfig's folder. */
static char *file_at(struct document *document, yaml_node_t *mapping, const char *key)
{
    const char *path = text_at(document, mapping, key);
    scoped_free char *source = xstrdup(document->source);

    return !path || *path == '/' ? xstrdup_or_null(path)
                                 : xasprintf("%s/%s", dirname(source), path);
}

/* From KEY-data, or else the file KEY. */
static bool pem_read(struct document *document, yaml_node_t *mapping, const char *key,
                     struct secret *pem)
{
    scoped_free char *data_key = xasprintf("%s-data", key);
    const char *data = text_at(document, mapping, data_key);
    size_t size;

    if (!data) {
        pem->file = file_at(document, mapping, key);
        scoped_free char *text = pem->file ? path_read(pem->file, MIB, NULL, document->err) : NULL;
        return text || !pem->file || error_prefix(document->err, "%s: %s", document->source, key);
    }
    scoped_free char *bytes = base64_decode(data, strlen(data), &size);
    if (!bytes)
        return document_fail(document, mapping, "%s is not base64; copy it again, whole", data_key);
    pem->text = xstrndup(bytes, size);
    return true;
}

static bool cluster_read(struct document *document, yaml_node_t *cluster,
                         struct credentials *credentials)
{
    const char *server = text_at(document, cluster, "server");

    if (!starts_with(server, "https://"))
        return document_fail(document, cluster,
                             "server must be an https:// URL, since users' data travels there");
    if (equal(text_at(document, cluster, "insecure-skip-tls-verify"), "true"))
        return document_fail(document, cluster,
                             "users' data goes only to a server that is verified; replace "
                             "insecure-skip-tls-verify with certificate-authority");
    credentials->server = xstrndup(server, strlen(server) - ends_with(server, "/"));
    credentials->server_name = xstrdup_or_null(text_at(document, cluster, "tls-server-name"));
    credentials->proxy = xstrdup_or_null(text_at(document, cluster, "proxy-url"));
    return pem_read(document, cluster, "certificate-authority", &credentials->authority);
}

static bool user_read(struct document *document, yaml_node_t *user, struct credentials *credentials)
{
    static const char *const unsupported[] = {"exec", "auth-provider", "username", "as"};

    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        const yaml_node_t *node = document_find(document, user, unsupported[i], NULL);
        if (node)
            return document_fail(document, node,
                                 "Paddock cannot sign in by \"%s\"; give this user a service "
                                 "account's token or tokenFile, or a client certificate, or run "
                                 "the daemon in the cluster with the Helm chart",
                                 unsupported[i]);
    }
    credentials->token.file = file_at(document, user, "tokenFile");
    credentials->token.text = xstrdup_or_null(text_at(document, user, "token"));
    return pem_read(document, user, "client-certificate", &credentials->certificate) &&
           pem_read(document, user, "client-key", &credentials->key);
}

static bool context_read(struct document *document, struct credentials *credentials)
{
    yaml_node_t *root = document_root(document);
    const char *name = text_at(document, root, "current-context");

    if (!name)
        return document_fail(document, root,
                             "there is no current-context; choose one with `kubectl config "
                             "use-context`");
    yaml_node_t *context = entry_find(document, "context", name);
    if (!context)
        return false;
    const char *namespace = text_at(document, context, "namespace");
    credentials->namespace = xstrdup(namespace ? namespace : "default");

    yaml_node_t *cluster = entry_find(document, "cluster", text_at(document, context, "cluster"));
    if (!cluster || !cluster_read(document, cluster, credentials))
        return false;
    yaml_node_t *user = entry_find(document, "user", text_at(document, context, "user"));
    return user && user_read(document, user, credentials);
}

static bool kubeconfig_read(struct credentials *credentials, const char *path, struct error *err)
{
    struct document document;
    size_t size;
    scoped_free char *text = path_read(path, 16 * MIB, &size, err);

    credentials->source = xstrdup(path);
    if (!text)
        return error_prefix(err, "name the cluster with --kubeconfig, or run inside it");
    if (!document_open(&document, path, text, size, err))
        return false;
    bool is_read = context_read(&document, credentials);
    document_close(&document);
    return is_read;
}

static bool source_read(struct credentials *credentials, const char *kubeconfig, struct error *err)
{
    const char *variable = getenv("KUBECONFIG"), *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *home = getenv("HOME");
    scoped_free char *usual = xasprintf("%s/.kube/config", home ? home : "");

    if (kubeconfig)
        return kubeconfig_read(credentials, kubeconfig, err);
    if (variable && strchr(variable, ':'))
        return error_set(err, ERR_INVALID,
                         "KUBECONFIG names several files; write one with `kubectl config view "
                         "--minify --flatten`, and name it with --kubeconfig");
    if (variable && *variable)
        return kubeconfig_read(credentials, variable, err);
    return host ? account_read(credentials, host, err) : kubeconfig_read(credentials, usual, err);
}

bool credentials_find(struct credentials *credentials, const char *kubeconfig,
                      const char *namespace, struct error *err)
{
    *credentials = (struct credentials){0};
    if (!source_read(credentials, kubeconfig, err))
        return false;
    if (namespace) {
        free(credentials->namespace);
        credentials->namespace = xstrdup(namespace);
    }
    return object_name_is_valid(credentials->namespace) ||
           error_set(err, ERR_INVALID,
                     "\"%.100s\" is not a namespace's name; give one with --namespace",
                     credentials->namespace);
}

static void secret_clear(struct secret *secret)
{
    free(secret->file);
    free(secret->text);
}

void credentials_clear(struct credentials *credentials)
{
    free(credentials->source);
    free(credentials->server);
    free(credentials->namespace);
    free(credentials->server_name);
    free(credentials->proxy);
    secret_clear(&credentials->authority);
    secret_clear(&credentials->certificate);
    secret_clear(&credentials->key);
    secret_clear(&credentials->token);
}

bool credentials_header(const struct credentials *credentials, char **header, struct error *err)
{
    const struct secret *secret = &credentials->token;
    scoped_free char *token =
        secret->file ? line_read(secret->file, err) : xstrdup_or_null(secret->text);

    *header = NULL;
    if (!token) {
        err->kind = ERR_UNAVAILABLE;
        return !secret->file || error_prefix(err, "the token for Kubernetes is lost");
    }
    for (const char *at = token; *at; at++) {
        if (!isgraph((unsigned char)*at))
            return error_set(err, ERR_UNAVAILABLE,
                             "the token of %s holds a space or a line break; copy it again",
                             credentials->source);
    }
    *header = xasprintf("Authorization: Bearer %s", token);
    return true;
}
