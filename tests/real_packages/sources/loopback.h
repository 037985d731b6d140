#pragma once

#include <arpa/inet.h>
#include <pthread.h>

#include "work.h"

// Runs `serve` in a thread, with a pointer to the listening socket. Returns the port.
static inline int serve_on_loopback(pthread_t* thread, void* (*serve)(void*)) {
    static int listener;
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    MUST(bind(listener, (struct sockaddr*)&address, size) == 0 && listen(listener, 1) == 0);
    getsockname(listener, (struct sockaddr*)&address, &size);
    pthread_create(thread, NULL, serve, &listener);
    return ntohs(address.sin_port);
}
