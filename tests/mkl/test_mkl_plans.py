import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from conv_cases import Case, whole_numbers
from support import references
from support.children import run_python
from support.libraries import shared_object, write_tree

PLAN_CAPACITY = 256
KEPT_WORKSPACE_BYTES = 64 << 20

CASES = [
    Case(2, 16, 16, (12, 12), (3, 3), padding=(1, 1)),
    Case(2, 16, 32, (12, 12), (1, 1)),
    Case(3, 5, 7, (9, 11), (3, 2), (2, 1), formats=("acdb", "hwio", "abcd")),
]


def resident_bytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("RssAnon"))


def test_many_threads_at_once(mkl):
    expected = [case.expected() for case in CASES]
    a, b = whole_numbers((8, 128), 1), whole_numbers((128, 512), 2)
    c = references.matmul(a, b)

    def agrees(turn):
        index = turn % len(CASES)
        results = CASES[index].computed(mkl), mkl.mkl_matmul(a * turn, b)
        convolved = all(map(np.array_equal, results[0], expected[index]))
        return convolved and np.array_equal(results[1], c * turn)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(96)))


def test_a_plan_outlives_the_thread_that_made_it(mkl):
    case = Case(2, 24, 24, (13, 13), (3, 3))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(case.check, mkl).result()
    case.check(mkl)


def test_a_changed_thread_count(mkl):
    def check_with_each_count():
        for threads in (1, 5, 2, 1):
            mkl.library.cdll.omp_set_num_threads(ctypes.c_int(threads))
            for case in CASES:
                case.check(mkl)

    # The count belongs to the thread that sets it, so other tests keep theirs.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(check_with_each_count).result()


def test_more_shapes_than_the_cache_holds(mkl):
    w = np.float32([[[[1, 10]]]])
    for width in [*range(2, PLAN_CAPACITY + 20), 2, 3]:
        row = whole_numbers(width, width)
        y = mkl.mkl_conv(row.reshape(1, 1, 1, width), w)
        assert np.array_equal(y.ravel(), row[:-1] + 10 * row[1:])


def test_a_large_workspace_is_given_back(mkl):
    x, w = np.ones((1, 16, 1024, 1024), np.float32), np.ones((16, 16, 1, 2), np.float32)
    y = np.ones((1, 16, 1024, 1023), np.float32)
    before = resident_bytes()
    mkl.mkl_conv(x, w, out=y)  # reorders both x and y, of 64 MiB each
    assert (y == 32).all()
    assert resident_bytes() - before < KEPT_WORKSPACE_BYTES


def test_a_workspace_that_is_mostly_unused_is_kept(mkl):
    """With two threads oneDNN reserves 77 MB for this. Mapping it anew costs hundreds of faults."""
    program = """
        import numpy, resource
        op, x = extdeps.load(sys.argv[1]).conv_backward_w, numpy.ones((8, 512, 7, 7), "f4")
        out, faults = numpy.ones((512, 512, 3, 3), "f4"), []
        for _ in range(24):  # what oneDNN gets from malloc is fresh for the first seven or so
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            op(x, x, 3, 3, 1, 1, 1, 1, out=out)
            faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
        print(min(faults))
    """
    assert int(run_python(program, f"mkl=={mkl.library.version}", env={"OMP_NUM_THREADS": 2})) < 9


def test_a_small_product_does_not_count_the_pages_of_a_large_workspace(mkl, tmp_path):
    """That takes half as long as the product. The preloaded mincore finds no page in use."""
    source = """
        int counts;
        extern "C" int mincore(void*, unsigned long length, unsigned char* pages) {
            __builtin_memset(pages, 0, length / 4096);
            return counts++, 0;
        }
    """
    write_tree(tmp_path, {"counter.so": shared_object(source, None)})
    program = """
        import ctypes, numpy
        mkl, counts = extdeps.load(sys.argv[1]), ctypes.c_int.in_dll(ctypes.CDLL(None), "counts")
        x, b = numpy.ones((1, 16, 1100, 1100), "f4"), numpy.ones((1024, 1024), "f4")
        mkl.conv(x, numpy.ones((16, 16, 3, 3), "f4"), 1, 1, 1, 1)
        before = counts.value
        print(before > 0, mkl.matmul(b[:1], b)[0, 0], counts.value - before)
    """
    env = {"LD_PRELOAD": tmp_path / "counter.so", "OMP_NUM_THREADS": 2}
    assert run_python(program, f"mkl=={mkl.library.version}", env=env) == "True 1024.0 0"
