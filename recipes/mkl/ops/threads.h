// The thread count of oneDNN's OpenMP runtime. Under clang++ that is not the one of our own loops.
#pragma once

namespace extdeps::onednn {

// The threads that oneDNN will use if this thread calls it.
int thread_count();
void set_thread_count(int count);

// While it lasts, oneDNN keeps to the calling thread. OpenMP holds this setting for each thread.
class OneThread {
public:
    OneThread() { set_thread_count(1); }
    OneThread(const OneThread&) = delete;
    ~OneThread() { set_thread_count(threads_); }

private:
    int threads_ = thread_count();
};

}  // namespace extdeps::onednn
