// Every element is a plugin, which a helper program scans.
#include <gst/gst.h>

#include "work.h"

void work(void) {
    gst_init(NULL, NULL);
    GstElement* pipeline = gst_parse_launch(
        "fakesrc num-buffers=5 sizetype=fixed sizemax=100 filltype=pattern-span ! queue ! "
        "filesink location=bytes",
        NULL);
    MUST(pipeline && gst_element_set_state(pipeline, GST_STATE_PLAYING));
    MUST(gst_bus_timed_pop_filtered(gst_element_get_bus(pipeline), 60 * GST_SECOND,
                                    GST_MESSAGE_EOS));
    gst_element_set_state(pipeline, GST_STATE_NULL);
    char* bytes;
    gsize size;
    MUST(g_file_get_contents("bytes", &bytes, &size, NULL));
    print_digest(gst_version_string(), bytes, size);
}
