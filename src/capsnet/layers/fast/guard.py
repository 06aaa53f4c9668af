"""When a layer may leave its plain form, and the way back to it during a backward pass."""

import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

P = ParamSpec("P")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def is_eager(x: Tensor) -> bool:
    """Whether no tracer is recording. Ask this first, so that none sees a branch on a size."""
    return not (torch.compiler.is_compiling() or _is_tracing()) and isinstance(x, Tensor)


def _is_tracing() -> bool:
    # TorchScript is being removed piece by piece, and every forward pass comes through here.
    return hasattr(torch.jit, "is_tracing") and torch.jit.is_tracing()


def _no_without_privates(question: Callable[P, bool]) -> Callable[P, bool]:
    """Some answers come from private attributes of torch. If one has gone, the layer goes plain."""

    @wraps(question)
    def ask(*args: P.args, **kwargs: P.kwargs) -> bool:
        try:
            return question(*args, **kwargs)
        except AttributeError:
            return False

    return ask


@_no_without_privates
def are_ordinary(*tensors: Tensor) -> bool:
    """Whether these are no more than their values, with no function transform at work on them."""
    return all(map(_is_ordinary, tensors)) and not torch._C._are_functorch_transforms_active()


@_no_without_privates
def fast_is_safe(*tensors: Tensor) -> bool:
    """Whether these are ordinary CPU tensors, and are multiplied at full precision."""
    return (
        all(tensor.is_cpu for tensor in tensors)
        and are_ordinary(*tensors)
        and {tensor.dtype for tensor in tensors} in ({torch.float32}, {torch.float64})
        and not torch.is_autocast_enabled("cpu")
        and _products_are_exact()
    )


def gpu_is_safe(x: Tensor, weight: Tensor) -> bool:
    """A GPU kernel works in the precision of its weights, even under autocast."""
    return (
        x.device == weight.device
        and are_ordinary(x, weight)
        and weight.dtype in (torch.float32, torch.float64)
        and (x.dtype == weight.dtype or torch.is_autocast_enabled(x.device.type))
        and ops_are_unwatched()
    )


@_no_without_privates
def is_unhooked(module: nn.Module) -> bool:
    """Whether not calling `module` skips no hook."""
    own = any(getattr(module, hooks) for hooks in _HOOKS)
    return not own and not any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS)


@_no_without_privates
def ops_are_unwatched() -> bool:
    """Whether no dispatch mode, such as `make_fx`'s tracer, would miss what a kernel does."""
    return torch._C._len_torch_dispatch_stack() == 0


def conv_is_safe(conv: nn.Conv2d, x: Tensor) -> bool:
    """Whether `conv` is a bare and square convolution, at most padded with zeros, and `x` fits."""
    return (
        type(conv) is nn.Conv2d
        and vars(conv).keys().isdisjoint({"forward", "_conv_forward"})
        and is_unhooked(conv)
        and fast_is_safe(x, *(each for each in (conv.weight, conv.bias) if each is not None))
        and conv.stride == (conv.stride[0],) * 2
        and conv.padding == (conv.padding[0],) * 2
        and (conv.padding_mode, conv.dilation, conv.groups) == ("zeros", (1, 1), 1)
        and x.ndim == 4
        and x.shape[1] == conv.weight.shape[1]
        and min(x.shape[2:]) >= conv.weight.shape[2] == conv.weight.shape[3]
    )


def backward_is_safe(grad: Tensor, compiled: bool = True) -> bool:
    """False if the backward pass is itself differentiated, or a setting changed since forward."""
    eager = is_eager(grad) and not torch.is_grad_enabled()
    usual = fast_is_safe if grad.is_cpu else are_ordinary
    return eager and usual(grad) and (not compiled or ops_are_unwatched())


def plain_gradients(
    plain: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor
) -> list[Tensor | None]:
    """Run `plain(*inputs)` after all, and let autograd take `grad` back through it."""
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(grad.device.type, enabled=False):
        # Autograd stops at these views. One input may depend on another, and would count twice.
        inputs = [x.view_as(x) for x in inputs]
        wanted = [x for x in inputs if x.requires_grad]
        y = plain(*inputs)
        found = torch.autograd.grad(y, wanted, grad, create_graph=differentiable, allow_unused=True)
    grads = iter(found)
    return [next(grads) if x.requires_grad else None for x in inputs]


def _is_ordinary(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.numel() > 0
        and torch._C._has_storage(tensor)  # the batched gradients of a Jacobian have none
        and not (tensor._is_zerotensor() or tensor.is_neg())  # their memory is not their values
        and forward_ad.unpack_dual(tensor).tangent is None
    )


def _products_are_exact() -> bool:
    for name in ("ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE"):
        if os.environ.get(name, "strict").lower() != "strict":
            return False
    # Since torch 2.9 this reflects every switch, and the older getter raises if they are mixed.
    if (matmul := getattr(torch.backends.mkldnn, "matmul", None)) is not None:
        return matmul.fp32_precision in ("none", "ieee")
    return torch.get_float32_matmul_precision() == "highest"
