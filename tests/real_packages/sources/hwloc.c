// It reads and writes XML through libxml2.
#include <hwloc.h>

#include "work.h"

void work(void) {
    hwloc_topology_t made, found;
    hwloc_topology_init(&made);
    MUST(!hwloc_topology_set_synthetic(made, "pack:2 l2:3 core:2 pu:2") &&
         !hwloc_topology_load(made));
    MUST(!hwloc_topology_export_xml(made, "machine.xml", 0));
    hwloc_topology_init(&found);
    MUST(!hwloc_topology_set_xml(found, "machine.xml") && !hwloc_topology_load(found));
    for (int i = 0; i < hwloc_get_nbobjs_by_type(found, HWLOC_OBJ_L2CACHE); i++) {
        char list[100];
        hwloc_obj_t cache = hwloc_get_obj_by_type(found, HWLOC_OBJ_L2CACHE, i);
        hwloc_bitmap_list_snprintf(list, sizeof list, cache->cpuset);
        printf("cache %d serves %s\n", i, list);
    }
}
