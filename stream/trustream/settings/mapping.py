"""The `[[sources]]` settings, which map a platform's own records to events."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from trustream_core.graph.kinds import EVENT_TYPES, USER_TYPES

EventType: TypeAlias = Literal[*EVENT_TYPES]  # type: ignore[valid-type]
ABOUT_A_USER = set(USER_TYPES)
BY_SIGN = "sign"  # among a type's `values`: the record's rating decides
USER_FIELDS = ("user", "name", "labels", "text", "vector")

Name = Annotated[str, Field(min_length=1)]
# Tagged, so that a mistake is reported for the form that was written and not for both.
WORD, TABLE = "(word)", "(table)"
_FORM = Discriminator(lambda value: TABLE if isinstance(value, dict | BaseModel) else WORD)


class _TomlTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


class SignMapping(_TomlTable):
    field: Name
    trust_min: float | None = None
    distrust_max: float | None = None
    """Ratings between the two are skipped. Without them, the rating's sign decides."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.trust_min is None or self.distrust_max is None:
            if self.trust_min != self.distrust_max:
                raise ValueError("give both trust_min and distrust_max, or neither")
        elif self.trust_min <= self.distrust_max:
            raise ValueError("trust_min must be above distrust_max")
        return self


class TypeMapping(_TomlTable):
    field: Name
    values: Annotated[dict[str, Literal[EventType, "sign"]], Field(min_length=1)] | None = None
    """A record with any other value is skipped. Without them, the field holds our own types."""


_SignForms = Annotated[Name, Tag(WORD)] | Annotated[SignMapping, Tag(TABLE)]
_TypeForms = Annotated[EventType, Tag(WORD)] | Annotated[TypeMapping, Tag(TABLE)]


class Source(_TomlTable):
    """One `[[sources]]` table. A field that is not named has our own name, and `""` has none.

    >>> Source(src="rater.id", dst="seller", type="follow", id="").fields
    {'src': 'rater.id', 'dst': 'seller', 'ts': 'ts'}
    """

    topic: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")] | None = None
    """Without one, the mapping is for files alone."""
    decoder: Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")] | None = None
    """`package:function`, from a record's bytes to a dict, or to None for a record to skip."""
    src: Name | None = None
    dst: Name | None = None
    sign: Annotated[_SignForms, _FORM] | None = None
    type: Annotated[_TypeForms, _FORM] | None = None
    ts: str | None = None
    time_format: str | None = None
    id: str | None = None
    user: Name | None = None
    """Whom a `user` or `forget` event is about. By default `src`, if that is named."""
    name: str | None = None
    labels: str | None = None
    text: str | None = None
    vector: str | None = None

    __hash__ = _TomlTable.__hash__

    @property
    def rating(self) -> SignMapping | None:
        return SignMapping(field=self.sign) if isinstance(self.sign, str) else self.sign

    @property
    def scale(self) -> tuple[float, float] | None:
        rating = self.rating
        if not rating or rating.trust_min is None or rating.distrust_max is None:
            return None
        return rating.trust_min, rating.distrust_max

    @property
    def values(self) -> dict[str, Any] | None:
        return self.type.values if isinstance(self.type, TypeMapping) else None

    @property
    def named(self) -> dict[str, str]:
        """The fields of an event that the mapping names, and where a record has them."""
        named = self.model_dump(include={"src", "dst", "ts", "id", *USER_FIELDS}, exclude_none=True)
        if self.rating:
            named["sign"] = self.rating.field
        if isinstance(self.type, TypeMapping):
            named["type"] = self.type.field
        return named

    @property
    def fields(self) -> dict[str, str]:
        """Every field that is read, and where a record has it."""
        types = self._types()
        own = ["src", "dst"] if not types or types - ABOUT_A_USER else []
        own += ["ts", "id"] if self.type or self.sign else ["type", "ts", "id"]
        own += USER_FIELDS if not types or "user" in types else []
        fields = {field: field for field in own}
        if not types or types & ABOUT_A_USER:
            fields["user"] = self.src or "user"
        return {field: path for field, path in (fields | self.named).items() if path}

    @property
    def maps_fields(self) -> bool:
        """Whether it maps anything. If not, its records are events once any decoder has run."""
        return bool(self.named or self.type or self.time_format)

    def _types(self) -> set[str]:
        """Return the types that its events can have, or none if the records themselves say."""
        if isinstance(self.type, str):
            return {self.type}
        return set(self.values.values()) if self.values else {BY_SIGN} if self.sign else set()

    @model_validator(mode="after")
    def _check(self) -> Self:
        by_sign = BY_SIGN in (self.values or {}).values()
        if self.sign and self.type and not by_sign:
            raise ValueError(
                'give sign or type. To use both, map a value of the type to "sign",'
                ' as in values = { review = "sign" }'
            )
        if by_sign and not self.sign:
            raise ValueError('a value of the type is mapped to "sign", but no sign is given')
        if self.src and self.src == self.dst:
            raise ValueError("src and dst name the same field")
        for path in self.named.values():
            if not path.isprintable() or {*path} & {*'"\\'}:
                raise ValueError(f"{path!r} holds a quote, a backslash or a control character")
        types = self._types()
        if types and "user" not in types:
            unused = self.named.keys() & (USER_FIELDS[1:] if types & ABOUT_A_USER else USER_FIELDS)
            if unused:
                raise ValueError(f'{min(unused)} is read only from records of the type "user"')
        return self
