"""A second device that computes on the CPU, and refuses to mix devices as CUDA does.

It counts its operations. `install()` changes torch for good, so call it in a process of its own.
"""

import ctypes
from collections import Counter
from functools import partial

import torch
from pytorch_lightning.accelerators import AcceleratorRegistry, CPUAccelerator
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
DLPACK_CPU, DLPACK_OTHER = 1, 12
CROSSING = {"copy_", "_to_copy", "_foreach_copy_"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # these take indices from the CPU too
AS_ON_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
LIBRARIES, GENERATORS, COUNTS, VIEWS = [], {}, Counter(), Counter()

_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Generator(torch.Generator):
    """Remembers whether it is the pretend device's."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        if torch.device(device).type == NAME:
            GENERATORS[generator._cdata] = generator
        return generator

    def __init__(self, device="cpu"):
        pass


def _same_memory(tensor, device_type):
    if tensor.is_conj():
        return _same_memory(tensor.conj(), device_type).conj()
    capsule = torch._C._to_dlpack(tensor)
    ctypes.c_int32.from_address(
        _pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
    ).value = device_type
    ctypes.c_int32.from_address(_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p) + 4).value = 0
    return torch._C._from_dlpack(capsule)


def _refuse_mixing(operation, name, arguments, options):
    checked = [arguments[0], arguments[2:]] if name in INDEXING else [arguments, options]
    for each in [] if name in CROSSING else tree_leaves(checked):
        if torch.is_tensor(each) and each.is_cpu and each.ndim:
            raise RuntimeError(f"{operation} expected all tensors to be on the same device")
    for each in tree_leaves([arguments, options]):
        if isinstance(each, torch._C.Generator) and each._cdata not in GENERATORS:
            raise RuntimeError(f"{operation} was given a generator of the CPU")


def _compute(operation, *arguments, **options):
    name = operation.overloadpacket.__name__
    if operation.is_view or (torch.Tag.inplace_view in operation.tags and name != "resize_"):
        VIEWS[name] += 1
        return operation.redispatch(AS_ON_CPU, *arguments, **options)
    (VIEWS if name == "_unsafe_view" else COUNTS)[name] += 1
    _refuse_mixing(operation, name, arguments, options)
    stays = torch.device(options.get("device") or NAME).type == NAME
    pairs = {}

    def on_cpu(tensor):
        if tensor.is_cpu:
            own = tensor
        elif tensor.numel() == 0 or name == "resize_":  # it may have to grow
            own = _same_memory(tensor, DLPACK_CPU).clone()
        else:
            own = _same_memory(tensor, DLPACK_CPU)
        pairs[id(own)] = tensor, own
        return own

    def back(result):
        if id(result) not in pairs:
            return _same_memory(result, DLPACK_OTHER) if stays else result
        given = pairs[id(result)][0]
        if (given.shape, given.stride()) != (result.shape, result.stride()) and (
            result.numel() > 1 or given.shape != result.shape
        ):
            given.data = _same_memory(result, DLPACK_OTHER)
        return given

    arguments, options = tree_map_only(torch.Tensor, on_cpu, (arguments, options))
    if options.get("device") is not None:
        options["device"] = torch.device("cpu")
    with torch.no_grad():
        return tree_map_only(torch.Tensor, back, operation(*arguments, **options))


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass

    @staticmethod
    def name():
        return NAME


def install():
    """Gives the device, which `trainer=gpu` and `device="gpu"` then choose."""
    _setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
    LIBRARIES.append(library := torch.library.Library("aten", "IMPL"))
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    for qualified in torch._C._dispatch_get_all_op_names():
        space, _, full = qualified.partition("::")
        name, _, overload = full.partition(".")
        if space != "aten" or has(qualified, "CompositeImplicitAutograd"):
            continue
        operation = getattr(getattr(torch.ops.aten, name), overload or "default")
        is_plain_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        if has(qualified, "CPU") or (not is_plain_view and has(qualified, "CompositeExplicitAutograd")):
            library.impl(operation, partial(_compute, operation), "PrivateUse1")
    torch.Generator = Generator
    deep_copy = torch.Tensor.__deepcopy__  # it would allocate a storage, which only C++ can
    torch.Tensor.__deepcopy__ = lambda own, memo: (
        own.clone() if own.device.type == NAME else deep_copy(own, memo)
    )
    AcceleratorRegistry.register(NAME, Accelerator)

    from ser.cli import jobs
    from ser.inference import model

    device = torch.device(NAME, 0)
    jobs.choose_device = model.choose_device = lambda name, _=None: (
        torch.device("cpu") if name == "cpu" else device
    )
    return device
