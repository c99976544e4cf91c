"""OmegaConf and absl's flags, which count and travel as the values that they resolve to."""

from typing import Any

from maponce._identity.values.registry import Fields, Rule


def _entries(config: Any) -> dict[Any, Any] | list[Any]:
    """One level of a config, with its interpolations resolved, as `OmegaConf.create` takes it."""
    from omegaconf import OmegaConf

    def resolved(key: Any) -> Any:
        try:
            value = config[key]
        except Exception:  # it is missing or has no resolver, and fails alike for the function
            return config._get_node(key)._value()
        return value.replace("${", "\\${") if type(value) is str else value

    if OmegaConf.is_list(config):
        return [resolved(index) for index in range(len(config))]
    return {key: resolved(key) for key in config.keys()}  # noqa: SIM118


def _config_parts(config: Any) -> tuple[Any, ...]:
    flags = {name: config._get_flag(name) for name in ("struct", "readonly")}
    return _entries(config), config._metadata.object_type, flags


def _config(entries: Any, schema: type | None, flags: dict[str, bool | None]) -> object:
    from omegaconf import OmegaConf

    config = OmegaConf.create(entries, flags={"allow_objects": True})
    config._metadata.object_type = schema
    return config._set_flag(list(flags), list(flags.values()))


def _flag_values(flags: Any) -> dict[str, Any]:
    """Leave out absl's own flags, which are about logging, help and profiling."""
    by_module = flags.flags_by_module_dict().items()
    own = {flag.name for module, each in by_module if module.startswith("absl.") for flag in each}
    return {name: flags[name].value for name in sorted(flags) if flags[name].name not in own}


def _reduce_flags(flags: Any) -> Any:
    from absl.flags import FLAGS

    return _flags, (flags is FLAGS,), _flag_values(flags), None, None, _define


def _flags(is_global: bool) -> object:
    from absl.flags import FLAGS, FlagValues

    return FLAGS if is_global else FlagValues()


def _define(flags: Any, values: dict[str, Any]) -> None:
    from absl.flags import ArgumentParser, ArgumentSerializer, Flag

    for name, value in values.items():
        if name not in flags:  # a library that the worker imports later may define it again
            parser, serializer = ArgumentParser(), ArgumentSerializer()
            flags[name] = Flag(parser, serializer, name, None, "", allow_override=True)
        setattr(flags, name, value)
    flags.mark_as_parsed()


RULES: dict[type | str, Rule] = {
    "omegaconf.Container": Rule(_config_parts, reduce=lambda cfg: (_config, _config_parts(cfg))),
    "absl.flags.FlagValues": Rule(lambda flags: Fields(_flag_values(flags)), reduce=_reduce_flags),
    "absl.flags.FlagHolder": Rule(
        lambda holder: Fields({holder.name: holder._flagvalues[holder.name].value})
    ),
}
