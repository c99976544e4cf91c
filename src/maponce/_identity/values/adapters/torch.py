"""PyTorch. The device that a tensor is on is no part of its identity."""

import functools
import io
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from maponce._digest import Hash
from maponce._identity.inspect import objects
from maponce._identity.inspect.origin import is_user_class
from maponce._identity.values.adapters import without
from maponce._identity.values.registry import Content, Fields, Rule, nothing

# Writes through `.data` leave a tensor's version alone. Up to this size, its values are watched.
_WATCHED_ELEMENTS = 1 << 14
_COPY_ELEMENTS = 1 << 26
_BLOCK_BYTES = 1 << 25  # below this, starting threads costs more than they save
_MAX_THREADS = 8
_unmarked = without(
    "_dynamo", "_torchdynamo", "_is_torch_compile", "_is_hf_initialized", "_flat_weight"
)


def _tensor_identity(tensor: Any) -> object:
    header = (str(tensor.dtype), str(tensor.layout), tensor.requires_grad, _unmarked(tensor))
    if hasattr(tensor, "__tensor_flatten__"):  # a wrapper around other tensors
        names, details = tensor.__tensor_flatten__()
        return header, [getattr(tensor, name) for name in names], details
    if torch.nn.parameter.is_lazy(tensor):
        return header
    if tensor.is_nested:
        return header, list(tensor.unbind())
    gradient = tensor.grad if tensor.is_leaf else None
    return header, tuple(tensor.shape), gradient, _values(tensor.detach())


def _values(tensor: Any) -> object:
    if tensor.is_meta:
        return None
    if tensor.is_quantized:
        return tensor.int_repr(), tensor.dequantize()
    if tensor.layout is not torch.strided:
        sparse = tensor.to_sparse_coo().coalesce()
        return sparse.indices(), sparse.values()
    return Content(lambda: _digest(tensor))


def _digest(tensor: Any) -> str:
    state = Hash()
    flat = tensor.as_subclass(torch.Tensor).resolve_conj().resolve_neg().reshape(-1)
    for start in range(0, len(flat), _COPY_ELEMENTS):
        part = flat[start : start + _COPY_ELEMENTS].cpu()
        if part.stride(0) != 1:
            part = part.clone(memory_format=torch.contiguous_format).as_strided(part.shape, (1,))
        state.update(b"".join(_block_digests(part.view(torch.uint8).numpy())))
    return state.hexdigest()


def _block_digests(data: Any) -> list[bytes]:
    """Hash blocks on several cores. The pool ends here, so that a later fork finds no threads."""
    blocks = [data[start : start + _BLOCK_BYTES] for start in range(0, len(data), _BLOCK_BYTES)]
    if len(blocks) == 1:
        return [_block_digest(data)]
    with ThreadPoolExecutor(min(len(blocks), os.cpu_count() or 1, _MAX_THREADS)) as pool:
        return list(pool.map(_block_digest, blocks))


def _block_digest(block: Any) -> bytes:
    state = Hash()
    state.update(block)  # releases the GIL
    return state.digest()


def _tensor_state(tensor: Any) -> object:
    is_small = torch.nn.parameter.is_lazy(tensor) or tensor.numel() <= _WATCHED_ELEMENTS
    return _tensor_identity(tensor) if is_small or tensor.is_inference() else tensor._version


def module_identity(module: Any) -> Fields:
    values = dict(_unmarked(module).values)
    # Hooks are keyed by a counter that all modules share.
    tables = {name: table for name, table in values.items() if _is_hook_table(name, table)}
    keys = sorted({key for table in tables.values() for key in table})
    ranks = {key: rank for rank, key in enumerate(keys)}
    for name, table in tables.items():
        del values[name]
        if table:
            values[name] = [(ranks[key], hook) for key, hook in table.items()]
    # Flattened, so that a path reads as the user would write it.
    for group in ("_parameters", "_buffers", "_modules"):
        members = values.pop(group)
        values.update(members)
        values[f"{group}.keys()"] = list(members)
    return Fields(values)


def _is_hook_table(name: str, table: object) -> bool:
    is_named = name[0] == "_" and "_hooks" in name
    return is_named and isinstance(table, dict) and all(type(key) is int for key in table)


def _module_state(module: Any) -> Fields:
    """Describe what is watched of a module: not its mode, its device or a library's caches."""
    if is_user_class(type(module)):
        values = module_identity(module).values
        watched = (key for key in values if key != "training" and not key.endswith("()"))
        return Fields({key: values[key] for key in watched})
    passing = module._non_persistent_buffers_set
    buffers = {name: each for name, each in module._buffers.items() if name not in passing}
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    own_hooks = [hook for hook in hooks if is_user_class(type(getattr(hook, "__self__", hook)))]
    return Fields({**module._parameters, **buffers, **module._modules, "hooks()": own_hooks})


def _compiler(context: Any) -> Any:
    """The call that made a compiled module or function, given the context that it left in it."""
    if type(context).__name__ == "DisableContext":
        return torch.compiler.disable
    backend = context.callback
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    options = {"dynamic": context._dynamic, "fullgraph": context.fullgraph}
    if type(backend).__name__ == "_TorchCompileInductorWrapper":
        return functools.partial(torch.compile, options=backend.config or None, **options)
    if type(backend).__name__ != "_TorchCompileWrapper":
        raise TypeError("it was not made by torch.compile, or by a version that is not known here")
    is_named = backend.compiler_name in torch.compiler.list_backends(exclude_tags=())
    chosen = backend.compiler_name if is_named else backend.compiler_fn
    return functools.partial(torch.compile, backend=chosen, **backend.kwargs, **options)


def reduce_compiled_function(function: Any) -> Any:
    context = objects.cell_value(dict(objects.closure_of(function))["self"])
    return _compiler(context), (function._torchdynamo_orig_callable,)


def _reduce_compiled_module(module: Any) -> Any:
    hooks = {name: table for name, table in vars(module).items() if _is_hook_table(name, table)}
    return _compile_again, (_compiler(module.dynamo_ctx), module._orig_mod, hooks)


def _compile_again(compiler: Any, module: Any, hooks: dict[str, Any]) -> object:
    compiled = compiler(module)
    vars(compiled).update(hooks)
    return compiled


def _compiled_module_identity(module: Any) -> Fields:
    made_again = ("forward", "_forward", "dynamo_ctx", "get_compiler_config")
    values = {
        key: item for key, item in module_identity(module).values.items() if key not in made_again
    }
    return Fields({**values, "dynamo_ctx": _compiler(module.dynamo_ctx)})


def _saved(script: Any) -> bytes:
    archive = io.BytesIO()
    torch.jit.save(script, archive)
    return archive.getvalue()


def _script_digest(script: Any) -> str:
    state = Hash()
    with zipfile.ZipFile(io.BytesIO(_saved(script))) as archive:
        for name in archive.namelist():
            if not name.endswith((".debug_pkl", "serialization_id")):  # paths and line numbers
                state.update(Hash(archive.read(name)).digest())
    return state.hexdigest()


def _load_script(saved: bytes) -> object:
    return torch.jit.load(io.BytesIO(saved))


def _generator_identity(generator: Any) -> object:
    is_default = generator is torch.default_generator
    return None if is_default else (generator.device.type, generator.get_state())


def _reduce_generator(generator: Any) -> Any:
    is_default = generator is torch.default_generator
    return (getattr, (torch, "default_generator")) if is_default else NotImplemented


_SCRIPT = Rule(
    lambda script: Content(lambda: _script_digest(script)),
    lambda script: list(script.buffers()) if hasattr(script, "buffers") else None,
    lambda script: (_load_script, (_saved(script),)),
)

RULES: dict[type | str, Rule] = {
    torch.Tensor: Rule(_tensor_identity, _tensor_state),
    torch.nn.Module: Rule(module_identity, _module_state),
    torch.Generator: Rule(_generator_identity, reduce=_reduce_generator),
    torch.dtype: Rule(str, nothing),
    torch.device: Rule(lambda device: device.type, nothing),  # ranks differ in the index alone
    torch.jit.ScriptModule: _SCRIPT,
    torch.jit.ScriptFunction: _SCRIPT,
    "torch._dynamo.eval_frame.OptimizedModule": Rule(
        _compiled_module_identity, reduce=_reduce_compiled_module
    ),
    "torch.utils.hooks.RemovableHandle": Rule(nothing, nothing),
}
