// It must use its own OpenSSL and zlib, though Python has loaded others.
#include <arpa/inet.h>
#include <curl/curl.h>
#include <pthread.h>
#include <unistd.h>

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
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    MUST(bind(listener, (struct sockaddr*)&address, size) == 0 && listen(listener, 1) == 0);
    getsockname(listener, (struct sockaddr*)&address, &size);
    pthread_t server;
    pthread_create(&server, NULL, serve, &listener);

    CURL* curl = curl_easy_init();
    char url[100];
    sprintf(url, "http://127.0.0.1:%d/a/../b?c=d", ntohs(address.sin_port));
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    MUST(curl_easy_perform(curl) == CURLE_OK);
    puts(curl_version());
    pthread_join(server, NULL);
}
