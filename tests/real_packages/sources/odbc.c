// The manager opens the driver by its bare name, and the driver logs in to a server of our own.
#include <sql.h>
#include <sqlext.h>
#include <unistd.h>

#include "loopback.h"
#include "work.h"

// Answers PostgreSQL's first message with an error that quotes it.
static void* refuse(void* listener) {
    int client = accept(*(int*)listener, NULL, NULL);
    char asked[256] = {0}, answer[512] = {'E'};
    uint32_t size;
    MUST(recv(client, &size, 4, MSG_WAITALL) == 4 && (size = ntohl(size) - 4) < sizeof asked);
    MUST(recv(client, asked, size, MSG_WAITALL) == (ssize_t)size);
    for (uint32_t i = 4; i < size; i++) asked[i] = asked[i] ? asked[i] : ' ';
    int length = sprintf(answer + 5, "SFATAL%cC28000%cMrefused: %s", 0, 0, asked + 4) + 2;
    size = htonl(length + 4);
    memcpy(answer + 1, &size, 4);
    MUST(write(client, answer, length + 5) == length + 5);
    close(client);
    return NULL;
}

void work(void) {
    pthread_t server;
    int port = serve_on_loopback(&server, refuse);

    SQLHANDLE environment, connection;
    SQLAllocHandle(SQL_HANDLE_ENV, NULL, &environment);
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (void*)SQL_OV_ODBC3, 0);
    SQLAllocHandle(SQL_HANDLE_DBC, environment, &connection);
    char login[200], state[6], message[512];
    sprintf(login, "Driver=psqlodbcw.so;Server=127.0.0.1;Port=%d;Database=shop;UID=ada;%s", port,
            "SSLmode=disable");
    MUST(SQLDriverConnect(connection, NULL, (SQLCHAR*)login, SQL_NTS, NULL, 0, NULL,
                          SQL_DRIVER_NOPROMPT) == SQL_ERROR);
    SQLINTEGER code;
    SQLSMALLINT length;
    SQLGetDiagRec(SQL_HANDLE_DBC, connection, 1, (SQLCHAR*)state, &code, (SQLCHAR*)message,
                  sizeof message, &length);
    fprintf(stderr, "%s\n", message);
    MUST(strstr(message, "refused: "));
    printf("%s %s\n", state, strstr(message, "refused: "));
    pthread_join(server, NULL);
}
