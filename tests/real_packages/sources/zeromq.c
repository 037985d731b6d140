// It has threads of its own, and libsodium encrypts for it.
#include <zmq.h>

#include "work.h"

void work(void) {
    void* context = zmq_ctx_new();
    void *server = zmq_socket(context, ZMQ_PULL), *client = zmq_socket(context, ZMQ_PUSH);
    char secret[41], shared[41], address[100], text[100] = {0};
    unsigned char bytes[32];
    for (int i = 0; i < 32; i++) bytes[i] = i * 7;
    MUST(zmq_z85_encode(secret, bytes, 32) && zmq_curve_public(shared, secret) == 0);
    int yes = 1, patience = 60000;
    size_t size = sizeof address;
    zmq_setsockopt(server, ZMQ_RCVTIMEO, &patience, sizeof patience);
    MUST(zmq_setsockopt(server, ZMQ_CURVE_SERVER, &yes, sizeof yes) == 0);
    zmq_setsockopt(server, ZMQ_CURVE_SECRETKEY, secret, 41);
    zmq_setsockopt(client, ZMQ_CURVE_SERVERKEY, shared, 41);
    zmq_setsockopt(client, ZMQ_CURVE_PUBLICKEY, shared, 41);
    zmq_setsockopt(client, ZMQ_CURVE_SECRETKEY, secret, 41);
    MUST(zmq_bind(server, "tcp://127.0.0.1:*") == 0);
    zmq_getsockopt(server, ZMQ_LAST_ENDPOINT, address, &size);
    MUST(zmq_connect(client, address) == 0 && zmq_send(client, shared, 40, 0) == 40);
    MUST(zmq_recv(server, text, sizeof text, 0) == 40);
    printf("received %s\n", text);
    zmq_close(client);
    zmq_close(server);
    zmq_ctx_term(context);
}
