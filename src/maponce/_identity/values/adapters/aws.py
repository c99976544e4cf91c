"""boto3 and botocore. A client is its service, address and configuration, and never its keys."""

import importlib
from collections.abc import Iterator
from typing import Any

from botocore.client import BaseClient

from maponce._credentials import remember
from maponce._identity.inspect.objects import instance_dict
from maponce._identity.inspect.origin import is_user_function
from maponce._identity.values.registry import Fields, Rule, nothing

# Short-lived keys that each machine gets, and renews, for itself.
_OF_THE_MACHINE = ("iam-role", "container-role", "assume-role-with-web-identity")


def _arguments(client: Any) -> dict[str, Any]:
    meta = client.meta
    return {
        "service_name": meta.service_model.service_name,
        "api_version": meta.service_model.api_version,
        "region_name": meta.region_name,
        "endpoint_url": meta.endpoint_url,
    }


def _client_identity(client: Any) -> Fields:
    for name, held in instance_dict(client._request_signer._credentials).items():
        if name.endswith(("key", "token")):
            remember(held)
    options = client.meta.config._user_provided_options
    # The user agent names the machine's kernel.
    config = {name: option for name, option in options.items() if name != "user_agent"}
    settings = {**_arguments(client), "config": config, "events": _handlers(client)}
    return Fields(settings | _added_to(client))


def _added_to(client: Any) -> dict[str, Any]:
    """What the user has assigned on it, such as a wrapper around a method."""
    own = ("meta", "waiter_names")
    return {name: item for name, item in vars(client).items() if name[0] != "_" and name not in own}


def _handlers(client: Any) -> list[tuple[str, object]]:
    """The user's own handlers of a client's events, which can rewrite any request."""

    def within(node: Any, event: tuple[str, ...]) -> Iterator[tuple[str, object]]:
        for handlers in node["values"] or ():
            yield from ((".".join(event), each) for each in handlers if _is_the_users(each))
        for name, child in node["children"].items():
            yield from within(child, (*event, name))

    return sorted(within(client.meta.events._emitter._handlers._root, ()), key=lambda pair: pair[0])


def _is_the_users(handler: Any) -> bool:
    return any(is_user_function(getattr(handler, name, handler)) for name in ("__func__", "func"))


def _keys(credentials: Any) -> dict[str, str]:
    if credentials is None or credentials.method in _OF_THE_MACHINE:
        return {}
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    return dict(zip(names, credentials.get_frozen_credentials(), strict=False))


def _reduce_client(client: Any) -> Any:
    if type(client).__mro__[1].__module__.startswith("aiobotocore"):
        raise TypeError("it can only be opened with `async with`")
    arguments = _arguments(client) | _keys(client._request_signer._credentials)
    # An address that was worked out must be worked out again: some requests go to others.
    if client._ruleset_resolver._builtins.get("SDK::Endpoint") is None:
        del arguments["endpoint_url"]
    arguments |= {"config": client.meta.config, "verify": client._endpoint.http_session._verify}
    return _new_client, (arguments, _handlers(client)), _added_to(client) or None


def _new_client(arguments: dict[str, Any], handlers: list[tuple[str, Any]]) -> object:
    client = importlib.import_module("boto3").Session().client(**arguments)
    for event, handler in handlers:
        client.meta.events.register(event, handler)
    return client


def _resource_identity(resource: Any) -> Fields:
    meta = resource.meta
    names = {name: getattr(resource, name) for name in meta.identifiers}
    return Fields({"kind": meta.resource_model.name, "client": meta.client, **names})


def _new_resource(client: Any, kind: str, names: list[object]) -> object:
    meta = client.meta
    service = (
        importlib.import_module("boto3")
        .Session()
        .resource(
            meta.service_model.service_name,
            region_name=meta.region_name,
            endpoint_url=meta.endpoint_url,
            aws_access_key_id="unused",
            aws_secret_access_key="unused",
        )
    )
    service = type(service)(client=client)
    return getattr(service, kind)(*names) if names else service


def _reduce_resource(resource: Any) -> Any:
    kind, client, *names = _resource_identity(resource).values.values()
    return _new_resource, (client, kind, names)


def _session_settings(session: Any) -> dict[str, Any]:
    return {"region_name": session.region_name, "profile_name": session._session.profile}


def _reduce_session(session: Any) -> Any:
    keys = _keys(session._session._credentials)
    return _new_session, (type(session), _session_settings(session) | keys)


def _new_session(cls: Any, arguments: dict[str, Any]) -> object:
    return cls(**arguments)


RULES: dict[type | str, Rule] = {
    "botocore.client.BaseClient": Rule(
        _client_identity, nothing, _reduce_client, stands_for=BaseClient
    ),
    "botocore.credentials.Credentials": Rule(nothing, nothing),
    "boto3.resources.base.ServiceResource": Rule(
        _resource_identity, nothing, _reduce_resource, stands_for=object
    ),
    "boto3.session.Session": Rule(_session_settings, nothing, _reduce_session),
}
