#include <helper.h>

float triple(float value) { return 3 * value; }

int next_ticket() {
    static int tickets = 0;
    return ++tickets;
}
