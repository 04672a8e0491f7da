"""Places for text that a schema leaves unnamed: the keys and values of free-form objects."""

from collections.abc import Iterable, Iterator

from mcp_assay.engine.schema.fields import Field

USUAL_KEY = "name"
KEY_LABEL = "(key)"


def with_entries(fields: Iterable[Field]) -> Iterator[Field]:
    for field in fields:
        yield field
        if field.choices or not field.path:
            continue
        if field.type == "object":
            yield Field((*field.path, USUAL_KEY), field.name, "string")
            yield Field((*field.path, KEY_LABEL), field.name, "string", place="key")
        elif field.type == "array":
            yield Field((*field.path, 0), field.name, "string")
        elif field.place == "entry" and len(field.path) > 1:
            yield Field((*field.path[:-1], KEY_LABEL), field.name, "string", place="key")
