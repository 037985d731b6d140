import numba


@numba.njit(parallel=True)
def total(count):
    result = 0
    for number in numba.prange(count):
        result += number
    return result


assert total(1001) == 500500
