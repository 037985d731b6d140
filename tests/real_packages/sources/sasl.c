// Each mechanism is a plugin.
#include <sasl/sasl.h>

#include "work.h"

void work(void) {
    MUST(sasl_client_init(NULL) == SASL_OK);
    sasl_callback_t asked[] = {{SASL_CB_USER, NULL, NULL},
                               {SASL_CB_AUTHNAME, NULL, NULL},
                               {SASL_CB_PASS, NULL, NULL},
                               {SASL_CB_LIST_END, NULL, NULL}};
    sasl_conn_t* client;
    MUST(sasl_client_new("imap", "localhost", NULL, NULL, asked, 0, &client) == SASL_OK);
    sasl_interact_t* questions = NULL;
    const char *message, *mechanism;
    unsigned size;
    int status;
    while ((status = sasl_client_start(client, "PLAIN", &questions, &message, &size, &mechanism)) ==
           SASL_INTERACT) {
        for (sasl_interact_t* one = questions; one->id != SASL_CB_LIST_END; one++) {
            one->result = one->id == SASL_CB_PASS ? "made-up" : "ada";
            one->len = strlen((const char*)one->result);
        }
    }
    MUST(status == SASL_OK);
    print_hex(mechanism, message, size);
}
