#include <stdlib.h>

int main() { return system("cuobjdump --version && nvdisasm --version") == 0 ? 0 : 1; }
