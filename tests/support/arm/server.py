"""Calls the kernels for another process. It has only NumPy and the standard library."""

import pickle
import platform
import sys

import numpy as np

Handle = bytes  # stands for tiles, which stay here; no kernel takes bytes otherwise


def arrays_in(value):
    if isinstance(value, np.ndarray):
        return [value]
    return [a for each in value for a in arrays_in(each)] if isinstance(value, list | tuple) else []


def serve(module, requests, answers):
    tiles = {}
    answer = module.__name__, platform.machine(), module.lanes
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        if not requests.peek():
            return
        kernel, sent = pickle.load(requests)
        before = [array.tobytes() for array in arrays_in(sent)]
        try:
            result = getattr(module, kernel)(*(tiles[a] if type(a) is Handle else a for a in sent))
        except (ValueError, TypeError) as error:
            result = error
        if isinstance(result, module.Tiles):
            tiles[handle := b"%d" % len(tiles)] = result
            result = {name: getattr(result, name) for name in ("width", "top", "bottom")}
            result["handle"] = handle
        # Two arguments may share their memory over there, so only what was written goes back.
        pairs = zip(arrays_in(sent), before, strict=True)
        answer = result, [None if array.tobytes() == old else array for array, old in pairs]


if __name__ == "__main__":
    import _baseline

    serve(_baseline, sys.stdin.buffer, sys.stdout.buffer)
