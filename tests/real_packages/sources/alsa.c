// Devices are defined by configuration files. This one converts samples into a file.
#include <alsa/asoundlib.h>

#include "work.h"

void work(void) {
    snd_pcm_t* device;
    MUST(snd_pcm_open(&device, "file:FILE=sound,FORMAT=wav", SND_PCM_STREAM_PLAYBACK, 0) == 0);
    MUST(snd_pcm_set_params(device, SND_PCM_FORMAT_S16_LE, SND_PCM_ACCESS_RW_INTERLEAVED, 1, 8000,
                            1, 100000) == 0);
    short samples[400];
    for (int i = 0; i < 400; i++) samples[i] = i % 40 * 500;
    MUST(snd_pcm_writei(device, samples, 400) == 400);
    snd_pcm_drain(device);
    snd_pcm_close(device);
    char bytes[2000];
    FILE* file = fopen("sound", "rb");
    MUST(file);
    print_digest(snd_asoundlib_version(), bytes, fread(bytes, 1, sizeof bytes, file));
}
