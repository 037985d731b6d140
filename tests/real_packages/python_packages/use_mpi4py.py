import subprocess
import sys

from mpi4py import MPI

assert MPI.COMM_WORLD.allreduce(5) == 5
RANK = """
from mpi4py import MPI
world = MPI.COMM_WORLD
total = world.allreduce(10 ** world.rank)
if world.rank == 0:
    print(total)
"""
assert subprocess.check_output(["mpiexec", "-n", "3", sys.executable, "-c", RANK]) == b"111\n"
