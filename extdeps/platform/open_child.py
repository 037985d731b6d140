"""A program that opens each library among its arguments, with all symbols bound, and reports."""

import ctypes
import os
import sys

if __name__ == "__main__":
    for index, path in enumerate(sys.argv[1:]):
        os.write(1, b"\n@%d\n" % index)  # first, in case the library kills us
        try:
            ctypes.CDLL(path, os.RTLD_NOW)
        except OSError as error:
            os.write(1, b"\n!%d %b" % (index, os.fsencode(str(error))))
    os.write(1, b"\n@end\n")
    os._exit(0)
