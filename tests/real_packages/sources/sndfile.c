// FLAC is the work of another package.
#include <sndfile.h>

#include "work.h"

void work(void) {
    SF_INFO format = {0, 8000, 1, SF_FORMAT_FLAC | SF_FORMAT_PCM_16};
    short samples[800], found[800];
    for (int i = 0; i < 800; i++) samples[i] = i % 50 * 300;
    SNDFILE* file = sf_open("saw.flac", SFM_WRITE, &format);
    MUST(file && sf_write_short(file, samples, 800) == 800 && sf_close(file) == 0);
    file = sf_open("saw.flac", SFM_READ, &format);
    MUST(file && sf_read_short(file, found, 800) == 800);
    print_digest(sf_version_string(), found, sizeof found);
}
