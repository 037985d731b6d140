// Whirlpool is in the legacy provider, a plugin. Python has loaded another OpenSSL.
#include <openssl/evp.h>
#include <openssl/provider.h>

#include "work.h"

void work(void) {
    MUST(OSSL_PROVIDER_load(NULL, "legacy") && OSSL_PROVIDER_load(NULL, "default"));
    puts(OpenSSL_version(OPENSSL_VERSION));
    const char* names[] = {"WHIRLPOOL", "SHA3-256"};
    for (int i = 0; i < 2; i++) {
        unsigned char digest[64];
        size_t size;
        MUST(EVP_Q_digest(NULL, names[i], NULL, "some text", 9, digest, &size));
        print_hex(names[i], digest, size);
    }
}
