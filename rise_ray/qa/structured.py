"""Reads a model's reply into a record."""

from pydantic import BaseModel, ValidationError

from rise_ray.formats import replies


def parse[Model: BaseModel](record: type[Model], reply: str) -> Model | None:
    """The reply's last JSON value, if it is such a record. A server may ignore the schema and add prose."""
    values = replies.json_values(replies.final_part(reply) or "")
    try:
        return record.model_validate(list(values)[-1])
    except IndexError, ValidationError:
        return None
