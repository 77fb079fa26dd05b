"""What a form needs to know of a pydantic field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import AnyUrl, BaseModel, EmailStr, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

from adapters.base import TEN_YEARS
from approvals.configuration.fields import is_file_only
from ledger.config import GroupName

_ACRONYMS = {"api": "API", "url": "URL", "id": "ID", "sid": "SID", "oauth": "OAuth", "lookup": "look-up"}


def label_of(key: str) -> str:
    words = " ".join(_ACRONYMS.get(word, word) for word in key.split("_"))
    return words[:1].upper() + words[1:]


@dataclass(frozen=True)
class Spec:
    kind: Any  # the type, without `Annotated` and `| None`
    metadata: tuple[Any, ...] = ()
    label: str = ""
    help: str = ""
    required: bool = False
    default: Any = None
    is_multiline: bool = False  # of a secret
    choices: Sequence[Any] | None = None  # in place of free text, where the page knows the possible values

    @classmethod
    def of_type(cls, kind: Any, *metadata: Any) -> Self:
        if get_origin(kind) is Annotated:
            return cls.of_type(*get_args(kind), *metadata)
        members = [member for member in get_args(kind) if member is not NoneType]
        if get_origin(kind) in (Union, UnionType) and len(members) == 1:
            return cls.of_type(members[0], *metadata)
        constraints = [each for item in metadata for each in getattr(item, "metadata", [item])]
        return cls(kind, tuple(constraints))

    @classmethod
    def of_field(cls, key: str, field: FieldInfo) -> Self:
        default, extra = None, field.json_schema_extra
        if not field.is_required() and not field.default_factory:
            default = field.default
        return replace(
            cls.of_type(field.annotation, *field.metadata),
            label=field.title or label_of(key),
            help=field.description or "",
            required=field.is_required(),
            default=default,
            is_multiline=isinstance(extra, dict) and bool(extra.get("multiline")),
        )

    def is_a(self, *classes: type) -> bool:
        kind = get_origin(self.kind) or self.kind
        return isinstance(kind, type) and issubclass(kind, classes)

    @property
    def is_secret(self) -> bool:
        return self.is_a(SecretStr, SecretBytes)

    @property
    def is_text(self) -> bool:
        return self.is_a(str, AnyUrl, EmailStr)

    @property
    def is_number(self) -> bool:
        return self.is_a(int, float, Decimal) and self.kind is not bool

    @property
    def is_duration(self) -> bool:
        """`Seconds` and `Delay` are known by their limit."""
        return any(getattr(constraint, "le", None) == TEN_YEARS for constraint in self.metadata)

    @property
    def is_group(self) -> bool:
        return get_args(GroupName)[1] in self.metadata

    @property
    def is_table(self) -> bool:
        return self.is_a(BaseModel)

    @property
    def is_mapping(self) -> bool:
        return self.is_a(Mapping)

    @property
    def is_list(self) -> bool:
        if self.is_a(tuple):
            return get_args(self.kind)[1:] == (...,)
        return self.is_a(list, set, frozenset) or get_origin(self.kind) is Sequence

    @property
    def item(self) -> "Spec":
        """Of a list, or the values of a mapping."""
        arguments = [argument for argument in get_args(self.kind) if argument is not ...] or [Any]
        return replace(Spec.of_type(arguments[-1]), choices=self.choices)

    @property
    def members(self) -> list["Spec"]:
        """Of a union."""
        if get_origin(self.kind) not in (Union, UnionType):
            return []
        return [Spec.of_type(member) for member in get_args(self.kind) if member is not NoneType]

    @property
    def values(self) -> list[Any] | None:
        """All that it can be, if that is known."""
        if self.choices is not None:
            return list(self.choices)
        if get_origin(self.kind) is Literal:
            return list(get_args(self.kind))
        if self.is_a(Enum):
            return [member.value for member in self.kind]
        if self.kind is bool:
            return [True, False]
        return None

    def holds_a_secret(self, depth: int = 6) -> bool:
        inner = [Spec.of_type(argument) for argument in get_args(self.kind)]
        if self.is_table:
            inner = [Spec.of_field(key, field) for key, field in self.kind.model_fields.items()]
        return self.is_secret or (depth > 0 and any(spec.holds_a_secret(depth - 1) for spec in inner))


def specs_of(model: type[BaseModel]) -> dict[str, Spec]:
    """By key, as TOML spells it. What only the file may set is left out."""
    return {
        field.alias or name: Spec.of_field(field.alias or name, field)
        for name, field in model.model_fields.items()
        if not is_file_only(name, field)
    }
