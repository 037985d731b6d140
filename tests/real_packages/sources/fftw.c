// The threads are in a second library, which changes the first one's planner.
#include <fftw3.h>

#include "work.h"

void work(void) {
    MUST(fftw_init_threads());
    fftw_plan_with_nthreads(2);
    double signal[30];
    fftw_complex spectrum[16];
    for (int i = 0; i < 30; i++) signal[i] = i * i % 11;
    fftw_execute(fftw_plan_dft_r2c_1d(30, signal, spectrum, FFTW_ESTIMATE));
    printf("%d threads\n", fftw_planner_nthreads());
    for (int i = 1; i < 6; i++) printf("%.6f %.6f\n", spectrum[i][0], spectrum[i][1]);
}
