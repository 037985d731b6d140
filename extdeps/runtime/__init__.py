"""Op libraries in this process: the call bridge, arrays, streams and autograd."""
