// It must use its own OpenSSL and zlib, though Python has loaded others.
#include <curl/curl.h>
#include <unistd.h>

#include "loopback.h"
#include "work.h"

static void* serve(void* listener) {
    int client = accept(*(int*)listener, NULL, NULL);
    char asked[1000] = {0};
    MUST(read(client, asked, sizeof asked - 1) > 0);
    dprintf(client, "HTTP/1.0 200 OK\r\n\r\n%.*s\n", (int)strcspn(asked, "\r"), asked);
    close(client);
    return NULL;
}

void work(void) {
    pthread_t server;
    int port = serve_on_loopback(&server, serve);

    CURL* curl = curl_easy_init();
    char url[100];
    sprintf(url, "http://127.0.0.1:%d/a/../b?c=d", port);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    MUST(curl_easy_perform(curl) == CURLE_OK);
    puts(curl_version());
    pthread_join(server, NULL);
}
