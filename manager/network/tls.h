/* TLS settings: to verify a service, and to serve previews. */
#pragma once

#include <openssl/types.h>

#include "common/error.h"

/* It trusts the system's authorities, or those in SSL_CERT_FILE and SSL_CERT_DIR. */
SSL_CTX *tls_client_context(void);
SSL_CTX *tls_server_context(const char *certificate_file, const char *key_file, struct error *err);
void tls_context_free(SSL_CTX *context); /* accepts NULL */

/* A client's handshake fails unless the certificate is `host`'s. */
SSL *tls_client(SSL_CTX *context, const char *host);
SSL *tls_server(SSL_CTX *context);
