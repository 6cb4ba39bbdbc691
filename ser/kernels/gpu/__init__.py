"""Triton kernels. They have run only in the interpreter, so `SER_GPU_KERNELS=1` must ask for them."""
