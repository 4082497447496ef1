/* Where the API server is, and who we are to it: from a kubeconfig, or from our own pod. */
#pragma once

#include "common/error.h"

/* A file, which is read at each use since it may rotate; or its contents; or neither. */
struct secret {
    char *file, *text;
};

struct credentials {
    char *source; /* the kubeconfig's path, or "this pod's service account" */
    char *server; /* a URL with no slash at its end */
    char *namespace;
    char *server_name, *proxy; /* each may be NULL */
    struct secret authority, certificate, key, token;
};

/* Takes the first of `kubeconfig`, $KUBECONFIG, the pod's service account and ~/.kube/config.
 * `kubeconfig` and `namespace` may be NULL. The caller clears them, even after a failure. */
bool credentials_find(struct credentials *credentials, const char *kubeconfig,
                      const char *namespace, struct error *err);
void credentials_clear(struct credentials *credentials);

/* Sets `header` to the Authorization line as it is now, which the caller frees; or to NULL. */
bool credentials_header(const struct credentials *credentials, char **header, struct error *err);
