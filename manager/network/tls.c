#include "manager/network/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "manager/policy/addresses.h"

static SSL_CTX *context_new(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());

    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        abort();
    return context;
}

SSL_CTX *tls_client_context(void)
{
    SSL_CTX *context = context_new();

    SSL_CTX_set_default_verify_paths(context);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return context;
}

SSL_CTX *tls_server_context(const char *certificate_file, const char *key_file, struct error *err)
{
    static char no_passphrase[] = "";
    SSL_CTX *context = context_new();

    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase); /* or it would prompt */
    if (!SSL_CTX_use_certificate_chain_file(context, certificate_file))
        error_set(err, ERR_INVALID, "cannot use %s; give a readable PEM certificate chain",
                  certificate_file);
    else if (!SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) ||
             !SSL_CTX_check_private_key(context))
        error_set(err, ERR_INVALID,
                  "cannot use %s; give that certificate's own PEM key, readable and with no "
                  "passphrase",
                  key_file);
    else
        return context;
    ERR_clear_error();
    SSL_CTX_free(context);
    return NULL;
}

void tls_context_free(SSL_CTX *context)
{
    SSL_CTX_free(context);
}

SSL *tls_client(SSL_CTX *context, const char *host)
{
    SSL *tls = SSL_new(context);
    scoped_free char *name = xstrdup(host);
    struct address address;

    if (!tls || !SSL_set1_host(tls, host))
        abort();
    if (!address_parse(host, &address))
        SSL_set_tlsext_host_name(tls, name);
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(tls);
    return tls;
}

SSL *tls_server(SSL_CTX *context)
{
    SSL *tls = SSL_new(context);

    if (!tls)
        abort();
    SSL_set_accept_state(tls);
    return tls;
}
