"""A second device for a machine that has none.

Its tensors claim to be on "meta", and keep their values in host memory that nothing else can reach.
As on a GPU, mixing devices and calling .numpy() are errors, and fresh memory is not zeros. Every
operation that would make the host wait for a GPU is counted, and so is every one that would
launch a kernel. One of torch's operations counts once, though its sorts and scans take several.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
aten = torch.ops.aten

_UNINITIALISED = {aten.empty, aten.new_empty, aten.empty_like, aten.empty_strided}
_NO_WORK = {aten._unsafe_view, aten._local_scalar_dense, aten.record_stream}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_WAITING = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, memory):
        layout = {"strides": memory.stride(), "storage_offset": memory.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, memory.shape, **layout, dtype=memory.dtype, device=DEVICE
        )
        tensor.memory = memory
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise RuntimeError("the second device exists only inside `with SecondDevice()`")

    def data_ptr(self):
        return self.memory.data_ptr()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a device tensor to numpy")
        return self.detach().cpu().numpy()

    def __repr__(self):
        return f"OnDevice({self.memory!r})"


class SecondDevice(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = []  # the operation behind each synchronisation
        self.launches = []  # of torch's kernels, and of ours if the emulated driver is given this
        self.transfers = []  # the bytes of each copy from the host or to it

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        theirs = [tensor for tensor in tensors if tensor.device == DEVICE]
        target = kwargs.get("device") or (DEVICE if theirs else None)
        if not theirs and target != DEVICE:
            return func(*args, **kwargs)
        if not all(isinstance(tensor, OnDevice) for tensor in theirs):
            raise RuntimeError(f"{func}: make tensors on the host and send them with .to()")
        self._check(func, args, kwargs, tensors, target)

        host = {**kwargs, "device": torch.device("cpu")} if "device" in kwargs else kwargs
        inner, options = tree_map(
            lambda x: x.memory if isinstance(x, OnDevice) else x, (args, host)
        )
        result = func(*inner, **options)
        if func.overloadpacket in _UNINITIALISED:
            result.untyped_storage().fill_(0xFF if result.is_floating_point() else 0x7F)
        self._count(func, args, target, result)
        if target != DEVICE or (func is aten.copy_.default and args[0].is_cpu):
            return result
        wrapped = tree_map(lambda x: OnDevice(x) if isinstance(x, torch.Tensor) else x, result)
        return return_and_correct_aliasing(func, args, kwargs, wrapped) if theirs else wrapped

    def _count(self, func, args, target, result):
        packet = func.overloadpacket
        if (packet is aten._to_copy and args[0].device != target) or (
            packet is aten.copy_ and args[0].device != args[1].device
        ):
            self.transfers.append(result.nbytes)
        elif not func.is_view and packet not in _UNINITIALISED | _NO_WORK:
            self.launches.append(str(func))

    def _check(self, func, args, kwargs, tensors, target):
        packet, host = func.overloadpacket, [t for t in tensors if t.is_cpu and t.ndim]
        if packet is aten._to_copy:
            waits = args[0].device != target and not kwargs.get("non_blocking")
        elif packet is aten.copy_:
            waits = args[0].device != args[1].device and not (len(args) > 2 and args[2])
        elif packet in _INDEXING:
            indices = [index for index in args[1] if index is not None]
            if args[0].is_cpu or any(all(t is not index for index in indices) for t in host):
                raise RuntimeError(f"{func} mixes devices")
            waits = any(index.is_cpu or index.dtype == torch.bool for index in indices)
        elif host and len(host) < len(tensors):
            raise RuntimeError(f"{func} mixes devices")
        else:
            waits = bool(_WAITING.intersection(func.tags))
        if waits:
            self.waits.append(str(func))
