// Its flags are in gflags' registry, and its header needs -D flags.
#include <gflags/gflags.h>
#include <glog/logging.h>

#include "work.h"

struct Printer : google::LogSink {
    int count = 0;
    void send(google::LogSeverity severity, const char*, const char*, int,
              const google::LogMessageTime&, const char* text, size_t size) override {
        printf("%s %.*s\n", google::GetLogSeverityName(severity), int(size), text);
        count++;
    }
};

void work() {
    FLAGS_logtostderr = true;
    google::InitGoogleLogging("work");
    Printer printer;
    google::AddLogSink(&printer);
    VLOG(2) << "too fine to show";
    MUST(!gflags::SetCommandLineOption("v", "2").empty());
    VLOG(2) << "shown at level " << FLAGS_v;
    MUST(!gflags::SetCommandLineOption("minloglevel", "1").empty());
    LOG(INFO) << "below the least level";
    LOG(WARNING) << "the least level is " << FLAGS_minloglevel;
    google::RemoveLogSink(&printer);
    MUST(printer.count == 2);
}
