// A filter draws frames, and x264, one of some hundred packages, encodes them.
#ifdef __cplusplus
extern "C" {
#endif
#include <libavcodec/avcodec.h>
#include <libavfilter/avfilter.h>
#include <libavfilter/buffersink.h>
#ifdef __cplusplus
}
#endif

#include "work.h"

void work(void) {
    AVFilterGraph* graph = avfilter_graph_alloc();
    const char* filters = "testsrc=size=64x48:rate=5:duration=1,format=yuv420p,buffersink@end";
    MUST(avfilter_graph_parse_ptr(graph, filters, NULL, NULL, NULL) >= 0);
    MUST(avfilter_graph_config(graph, NULL) >= 0);
    AVFilterContext* sink = avfilter_graph_get_filter(graph, "buffersink@end");
    AVCodecContext* encoder = avcodec_alloc_context3(avcodec_find_encoder_by_name("libx264"));
    encoder->width = 64;
    encoder->height = 48;
    encoder->pix_fmt = AV_PIX_FMT_YUV420P;
    encoder->time_base = av_make_q(1, 5);
    encoder->thread_count = 1;
    MUST(sink && avcodec_open2(encoder, NULL, NULL) == 0);
    AVFrame* frame = av_frame_alloc();
    for (; av_buffersink_get_frame(sink, frame) >= 0; av_frame_unref(frame)) {
        frame->pict_type = AV_PICTURE_TYPE_NONE;
        MUST(avcodec_send_frame(encoder, frame) == 0);
    }
    avcodec_send_frame(encoder, NULL);
    AVPacket* packet = av_packet_alloc();
    int count = 0;
    for (; avcodec_receive_packet(encoder, packet) == 0; count++)
        print_digest("packet", packet->data, packet->size);
    MUST(count == 5);
}
