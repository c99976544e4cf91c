"""The modes of installed libraries. Each affects only code that uses its library."""

import functools
import importlib
from typing import Any

from maponce._identity.settings.mode import NO_ROW, Mode, unlike


def _torch_modes(torch: Any) -> dict[str, Any]:
    now = {
        "set_default_dtype": torch.get_default_dtype(),
        "use_deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
    }
    return unlike({"set_default_dtype": torch.float32, "use_deterministic_algorithms": False}, now)


def _set_torch_modes(torch: Any, modes: dict[str, Any]) -> None:
    if "set_default_dtype" in modes:
        torch.set_default_dtype(modes["set_default_dtype"])
    if "use_deterministic_algorithms" in modes:
        torch.use_deterministic_algorithms(True, warn_only=True)


def _matmul_precision(torch: Any) -> str | None:
    try:
        precision: str = torch.get_float32_matmul_precision()
    except RuntimeError:  # it was assigned for each backend, and is found as an assignment
        return None
    return None if precision == "highest" else precision


def _autocasts(torch: Any) -> dict[str, Any]:
    devices = filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps", "xpu"))
    return {device: torch.get_autocast_dtype(device) for device in devices}


def _set_autocasts(torch: Any, dtypes: dict[str, Any]) -> None:
    for device, dtype in dtypes.items():
        torch.set_autocast_enabled(device, True)
        torch.set_autocast_dtype(device, dtype)


def _default_device(torch: Any) -> str | None:
    kind: str = torch.get_default_device().type  # ranks differ in the index alone
    return None if kind == "cpu" else kind


def _print_options(numpy: Any) -> dict[str, Any]:
    defaults = {"precision": 8, "threshold": 1000, "edgeitems": 3, "linewidth": 75, "sign": "-"}
    defaults |= {"suppress": False, "floatmode": "maxprec", "legacy": False, "formatter": None}
    return unlike(defaults, numpy.get_printoptions())


def _pandas_options(config: Any) -> dict[str, Any]:
    options = config._registered_options
    now = {
        key: functools.reduce(dict.get, key.split("."), config._global_config) for key in options
    }
    return unlike({key: option.defval for key, option in options.items()}, now)


def _pillow_plugins(image: Any) -> list[tuple[Any, ...]]:
    """The formats that other packages have added. Pillow's own are loaded as files need them."""
    return [
        (
            name,
            opener,
            image.SAVE.get(name),
            [e for e in image.EXTENSION if image.EXTENSION[e] == name],
        )
        for name, opener in image.OPEN.items()
        if not str(getattr(opener[0], "__module__", "")).startswith("PIL.")
    ]


def _add_pillow_plugins(image: Any, plugins: list[tuple[Any, ...]]) -> None:
    for name, opener, saver, extensions in plugins:
        image.register_open(name, *opener)
        image.register_extensions(name, extensions)
        if saver:
            image.register_save(name, saver)


def _click_contexts(click: Any) -> list[tuple[Any, ...]]:
    return [(each.params, each.obj) for each in getattr(click._local, "stack", ())]


def _push_click_contexts(click: Any, contexts: list[tuple[Any, ...]]) -> None:
    core = importlib.import_module("click.core")
    for params, held in contexts:
        context = core.Context(core.Command(None), click.get_current_context(True), obj=held)
        context.params = params
        click.push_context(context)


MODES = [
    Mode(
        "click's context",
        "click.globals",
        _click_contexts,
        _push_click_contexts,
        (),
        ("get_current_context",),
        is_per_thread=True,
    ),
    Mode(
        "torch's defaults",
        "torch",
        _torch_modes,
        _set_torch_modes,
        ("torch.set_default_dtype", "torch.use_deterministic"),
    ),
    Mode(
        "torch's default device",
        "torch",
        _default_device,
        lambda torch, kind: torch.set_default_device(kind),
        ("torch.set_default_device",),
        NO_ROW,
        is_per_thread=True,
    ),
    Mode(
        "torch's matmul precision",
        "torch",
        _matmul_precision,
        lambda torch, precision: torch.set_float32_matmul_precision(precision),
        ("torch.set_float32_matmul",),
    ),
    Mode(
        "torch's gradient mode",
        "torch",
        lambda torch: not torch.is_grad_enabled(),
        lambda torch, _: torch.set_grad_enabled(False),
        ("torch.set_grad", "torch.autograd.", "torch.no_grad", "torch.enable_grad", "torch.infer"),
        is_per_thread=True,
    ),
    Mode(
        "torch's autocast",
        "torch",
        _autocasts,
        _set_autocasts,
        ("torch.set_autocast", "torch.autocast", "torch.amp.", "torch.cuda.amp."),
        is_per_thread=True,
    ),
    Mode(
        "numpy's print options",
        "numpy",
        _print_options,
        lambda numpy, options: numpy.set_printoptions(**options),
        ("numpy.set_printoptions", "numpy.printoptions"),
        is_per_thread=True,
    ),
    Mode(
        "numpy's handling of errors",
        "numpy",
        lambda numpy: {kind: how for kind, how in numpy.geterr().items() if how == "raise"},
        lambda numpy, handling: numpy.seterr(**handling),
        ("numpy.seterr", "numpy.errstate"),
        is_per_thread=True,
    ),
    Mode(
        "pandas' options",
        "pandas._config.config",
        _pandas_options,
        lambda config, options: [config.set_option(*each) for each in options.items()],
        ("pandas.set_option", "pandas.reset_option", "pandas.option_context"),
    ),
    Mode(
        "scikit-learn's configuration",
        "sklearn._config",
        lambda config: unlike(config._global_config, config.get_config()),
        lambda config, options: config.set_config(**options),
        ("sklearn.set_config", "sklearn.config_context"),
        is_per_thread=True,
    ),
    Mode(
        "Pillow's plugins",
        "PIL.Image",
        _pillow_plugins,
        _add_pillow_plugins,
        ("PIL.Image.register_open", "PIL.Image.register_extension"),
    ),
]
