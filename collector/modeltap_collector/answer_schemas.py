"""JSON Schemas of what msgspec writes.

`msgspec.json.schema` describes what it reads, where any field with a default may be absent. It also
fails on a `Raw` default.
"""

import inspect
from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import inspect as types

Schema = dict[str, Any]

REFERENCE = "#/components/schemas/{}"
_SIMPLE: dict[type[types.Type], Schema] = {
    types.AnyType: {},
    types.RawType: {},
    types.NoneType: {"type": "null"},
    types.BoolType: {"type": "boolean"},
    types.IntType: {"type": "integer"},
    types.FloatType: {"type": "number"},
    types.StrType: {"type": "string"},
    types.DateTimeType: {"type": "string", "format": "date-time"},
    types.DateType: {"type": "string", "format": "date"},
}


def answer_schemas(answers: Sequence[Any]) -> tuple[list[Schema], dict[str, Schema]]:
    """A schema for each type, and by name those that they refer to."""
    writer = _Writer()
    schemas = [writer.schema(answer) for answer in types.multi_type_info(answers)]
    return schemas, writer.components()


class _Writer:
    def __init__(self) -> None:
        self._structs: dict[type, Schema] = {}
        self._references: dict[type, Schema] = {}  # filled in once all names are known

    def schema(self, kind: types.Type) -> Schema:
        match kind:
            case types.StructType():
                if kind.cls not in self._references:
                    self._references[kind.cls] = {}
                    self._structs[kind.cls] = self._struct(kind)
                return self._references[kind.cls]
            case types.Metadata():
                return self.schema(kind.type)
            case types.UnionType():
                return {"anyOf": [self.schema(each) for each in kind.types]}
            case types.LiteralType():
                return {"enum": list(kind.values)}
            case types.CollectionType():
                return {"type": "array", "items": self.schema(kind.item_type)}
            case types.TupleType():
                return {"type": "array", "prefixItems": list(map(self.schema, kind.item_types))}
            case types.DictType():
                return {"type": "object", "additionalProperties": self.schema(kind.value_type)}
            case types.CustomType():  # a pydantic model
                return {"type": "object", "title": kind.cls.__name__}
        return _SIMPLE[type(kind)]

    def components(self) -> dict[str, Schema]:
        uses = Counter(struct.__name__ for struct in self._structs)
        named = {}
        for struct, schema in self._structs.items():
            name = struct.__name__
            if uses[name] > 1:
                name = ".".join([*struct.__module__.split(".")[1:], name])
            self._references[struct]["$ref"] = REFERENCE.format(name)
            named[name] = schema
        return named

    def _struct(self, kind: types.StructType) -> Schema:
        fields = {field.encode_name: self.schema(field.type) for field in kind.fields}
        omits_defaults = kind.cls.__struct_config__.omit_defaults
        required = [f.encode_name for f in kind.fields if f.required or not omits_defaults]
        if kind.tag_field:
            fields = {kind.tag_field: {"const": kind.tag}} | fields
            required.insert(0, kind.tag_field)
        about = {"description": inspect.cleandoc(kind.cls.__doc__)} if kind.cls.__doc__ else {}
        if kind.array_like:
            return about | {"type": "array", "prefixItems": list(fields.values())}
        return about | {"type": "object", "properties": fields, "required": required}
