"""Recognises a failed allocation, whichever library made it. Nothing here imports torch."""

# torch's allocator and the CUDA runtime say the first, and cuBLAS the second.
_SIGNS = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


class RepeatStepError(MemoryError):
    """A step ran out of memory, but every rank's method is sound, and needs less at a next try."""


def is_out_of_memory(error: BaseException) -> bool:
    told = isinstance(error, RuntimeError) and any(sign in str(error) for sign in _SIGNS)
    return told or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
