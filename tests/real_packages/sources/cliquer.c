// Its headers are not C++: their inline functions leave out the casts from void*.
#include <cliquer/cliquer.h>

#include "work.h"

void work(void) {
    graph_t* graph = graph_new(30);
    for (int i = 0; i < 30; i++) {
        for (int j = 0; j < i; j++) {
            if ((i * j + i + j) % 3 != 1) GRAPH_ADD_EDGE(graph, i, j);
        }
    }
    clique_default_options->time_function = NULL;
    set_t clique = clique_unweighted_find_single(graph, 0, 0, FALSE, NULL);
    printf("%d edges, and a clique of %d\n", graph_edge_count(graph), set_size(clique));
}
