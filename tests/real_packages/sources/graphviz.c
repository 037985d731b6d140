// The layout and the renderer are plugins, listed in a file that a post-link script writes.
#include <graphviz/gvc.h>

#include "work.h"

void work(void) {
    GVC_t* context = gvContext();
    Agraph_t* graph = agmemread(
        "digraph { node [label=\"\", shape=box]; a -> b -> d; a -> c -> d; d -> e; a -> e }");
    MUST(graph && gvLayout(context, graph, "dot") == 0);
    MUST(gvRender(context, graph, "plain", stdout) == 0);
    char* image;
    size_t size;
    MUST(gvRenderData(context, graph, "png:cairo", &image, &size) == 0);
    print_digest("png", image, size);
    gvFreeLayout(context, graph);
    agclose(graph);
    gvFreeContext(context);
}
