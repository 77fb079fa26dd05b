"""A function's arguments and result as JSON, and back as the types that it declares."""

import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo

from sendoff_client import exact
from sendoff_client.errors import Invalid

logger = logging.getLogger("sendoff_client")

_Parameter = inspect.Parameter


class Signature:
    def __init__(self, function: Callable[..., Any], unreviewed: Collection[str] = ()) -> None:
        self.function, self._signature = function, inspect.signature(function)
        parameters = self._signature.parameters
        strange = set(unreviewed) - parameters.keys()
        if strange:
            raise TypeError(f"`unreviewed` names {min(strange)!r}, which is not a parameter")
        self.receiver = next((name for name in list(parameters)[:1] if name in ("self", "cls")), None)
        self.unreviewed = [parameters[name] for name in parameters if name in unreviewed or name == self.receiver]
        self._reviewed = [parameter for parameter in parameters.values() if parameter not in self.unreviewed]

    @cached_property
    def _model(self) -> type[BaseModel]:
        # Aliases, since a parameter may have a name that a field may not: `json`, `schema`, `_id`.
        fields: dict[str, Any] = {f"f{n}": self._field(parameter) for n, parameter in enumerate(self._reviewed)}
        return create_model("Arguments", __config__=ConfigDict(extra="forbid", arbitrary_types_allowed=True), **fields)

    def _field(self, parameter: inspect.Parameter) -> tuple[Any, Any]:
        kind, default = _resolved(self.function, parameter.annotation), parameter.default
        if parameter.kind is _Parameter.VAR_POSITIONAL:
            kind, default = tuple[kind, ...], ()  # type: ignore[valid-type]
        elif parameter.kind is _Parameter.VAR_KEYWORD:
            kind, default = dict[str, kind], {}  # type: ignore[valid-type]
        elif default is None:
            kind = kind | None
        elif isinstance(default, FieldInfo):
            kind, default = Annotated[kind, default], _Parameter.empty
        alias = Field(alias=parameter.name)
        return Annotated[kind, alias], Field() if default is _Parameter.empty else default

    def schema(self) -> dict[str, Any]:
        return self._model.model_json_schema()

    def split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """A call's arguments by name: those for the reviewer, and the rest."""
        given = dict(self._signature.bind(*args, **kwargs).arguments)
        unreviewed = {p.name: given.pop(p.name) for p in self.unreviewed if p.name in given}
        return given, unreviewed

    def typed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """With defaults filled in, since the reviewer approves those too."""
        return self._values(self._validate(arguments))

    def _values(self, validated: BaseModel) -> dict[str, Any]:
        return {parameter.name: getattr(validated, f"f{n}") for n, parameter in enumerate(self._reviewed)}

    def _validate(self, arguments: Any) -> BaseModel:
        try:
            return self._model.model_validate(arguments, strict=False)
        except ValidationError as error:
            faults = [{"path": ".".join(map(str, e["loc"])), "message": e["msg"]} for e in error.errors()[:20]]
            listed = "; ".join(f"{fault['path']}: {fault['message']}".removeprefix(": ") for fault in faults)
            raise Invalid(f"The arguments do not fit the function. {listed}", 422, "invalid", faults) from None

    def shown(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the reviewer gets them. What would not come back the same is refused now."""
        validated = self._validate(arguments)
        shown = validated.model_dump(by_alias=True, round_trip=True, warnings=False)
        written = {}
        for name, value in shown.items():
            try:
                written[name] = exact.loads(exact.dumps(value))
            except ValueError as error:
                raise _unshowable(name, f"is not JSON ({error})") from None
        back = self.approved(written, shown)
        for name, value in self._values(validated).items():
            if back[name] != value:
                raise _unshowable(name, "would not be the same after review as JSON")
        return shown

    def approved(self, arguments: Any, shown: Mapping[str, Any]) -> dict[str, Any]:
        """Built from the approved JSON alone. `shown` only says where a number was a float and where a Decimal."""
        return self.typed(_numbers_like(arguments, shown))

    def call(self, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        bound = self._signature.bind_partial()
        bound.arguments.update(arguments)
        bound.apply_defaults()
        return partial(self.function, *bound.args, **bound.kwargs)


def _unshowable(name: str, why: str) -> TypeError:
    return TypeError(f"The argument {name!r} {why}. Annotate its exact type, or list it in `unreviewed`.")


def _numbers_like(value: Any, guide: Any) -> Any:
    if isinstance(value, dict):
        guides = guide if isinstance(guide, Mapping) else {}
        return {name: _numbers_like(item, guides.get(name)) for name, item in value.items()}
    if isinstance(value, list):
        examples = list(guide) if isinstance(guide, list | tuple | set | frozenset) and guide else [None]
        return [_numbers_like(item, examples[min(n, len(examples) - 1)]) for n, item in enumerate(value)]
    if isinstance(guide, Decimal):
        return Decimal(value) if type(value) is int else value
    if not isinstance(value, Decimal):
        return value
    if isinstance(guide, float) and Decimal(repr(float(value))) == value:
        return float(value)
    return exact.float_if_spelled_so(str(value))


def _resolved(function: Callable[..., Any], annotation: Any) -> Any:
    """One annotation at a time: others may name types that exist only for the type checker."""
    if annotation is _Parameter.empty:
        return Any
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    holder: Any = SimpleNamespace(__annotations__={"it": annotation})
    return get_type_hints(holder, getattr(function, "__globals__", {}), include_extras=True)["it"]


def as_result_of(function: Callable[..., Any], stored: Any, returns: Any = None) -> Any:
    """Stored JSON as the type that the function returns or, failing that, as it is."""
    try:
        kind = returns or _resolved(function, inspect.signature(function).return_annotation)
    except (NameError, ValueError):  # a type for the checker only, or a built-in function
        return stored
    if kind is Any or stored is None:
        return stored
    try:
        return TypeAdapter(kind).validate_python(stored, strict=False)
    except (ValidationError, PydanticUserError):
        logger.warning("A stored result does not fit %s, so it is returned as plain JSON", kind)
        return stored
