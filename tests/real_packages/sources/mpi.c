// MPI opens its transports as plugins, and its launcher starts helper programs.
#include <mpi.h>

#include "work.h"

void work(void) {
    MUST(MPI_Init(NULL, NULL) == MPI_SUCCESS);
    int rank, count, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    long part = 0, sum;
    for (long i = rank; i < 1000; i += count) part += i * i;
    MUST(MPI_Allreduce(&part, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS);
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &size);
    version[strcspn(version, ",\n")] = 0;
    if (rank == 0) printf("%s: %d ranks, %ld of %ld\n", version, count, part, sum);
    MPI_Finalize();
}
