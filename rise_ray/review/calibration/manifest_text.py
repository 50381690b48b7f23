"""Changes some values in a manifest's text, and leaves its comments, its layout and all else as they are."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml

from rise_ray.inputs import InputError, parse_yaml

Place = tuple[str | int, ...]
"""The keys and indices that lead to one mapping."""


class UnchangeableError(Exception):
    """The text shares a value through an anchor, or is laid out in some other way that a change would break."""


def with_values(text: str, place: Place, values: Mapping[str, Any], after: str) -> str:
    """Sets keys of one mapping to text, numbers, or lists or mappings of numbers. New keys follow the key `after`."""
    expected = json.loads(json.dumps(parse_yaml(text, "")))  # through JSON, so that aliases become copies
    try:
        for key, value in values.items():
            text, after = _with_value(text, place, key, value, after), key
            _at(expected, place)[key] = parse_yaml(_flow(value), "")
        if parse_yaml(text, "") != expected:
            raise UnchangeableError
    except (InputError, yaml.YAMLError, LookupError) as error:
        raise UnchangeableError from error
    return text


def as_lines(values: Mapping[str, Any]) -> str:
    return "\n".join(f"{key}: {_flow(value)}" for key, value in values.items())


class _Composer(yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """An alias stays where it is written, and does not become the node that it names."""
        if self.check_event(yaml.AliasEvent):
            alias = self.get_event()  # type: ignore[no-untyped-call]
            return yaml.ScalarNode("", "", alias.start_mark, alias.end_mark)
        return super().compose_node(parent, index)


def _at(data: Any, place: Place) -> Any:
    return _at(data[place[0]], place[1:]) if place else data


def _with_value(text: str, place: Place, key: str, value: Any, after: str) -> str:
    node: Any = yaml.compose(text, _Composer)
    for step in place:
        node = node.value[step] if isinstance(step, int) else _pairs(node)[step][1]
    pairs, newline = _pairs(node), "\r\n" if "\r\n" in text else "\n"
    name, old = pairs.get(key) or pairs.get(after) or node.value[-1]
    below, end = newline + " " * name.start_mark.column, _end(old)
    is_matrix = isinstance(value, list) and any(isinstance(row, list) for row in value)
    if node.flow_style:
        written, wrap = f" {_flow(value)}", below
    elif is_matrix:
        written, wrap = "".join(f"{below}- {_flow(row)}" for row in value), ""
    else:
        written, wrap = f" {_flow(value, quoted=False)}", f"{below} "
    if key in pairs:
        comments = "  ".join(re.findall(r"#[^\r\n]*", text[name.end_mark.index : end]))
        return f"{text[: name.end_mark.index]}:{comments and f'  {comments}{wrap}'}{written}{text[end:]}"
    if node.flow_style:
        return f'{text[:end]}, "{key}":{written}{text[end:]}'
    end += len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
    return f"{text[:end]}{below}{key}:{written}{text[end:]}"


def _pairs(node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    if not isinstance(node, yaml.MappingNode):
        raise UnchangeableError
    return {name.value: (name, value) for name, value in node.value}


def _end(node: yaml.Node) -> int:
    """After its last character. A block's own mark lies further on, past any comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
    return int(node.end_mark.index)


def _flow(value: Any, *, quoted: bool = True) -> str:
    """JSON if `quoted`. Numbers have no exponent, which some YAML readers take for text."""
    if isinstance(value, str):
        return f'"{value}"' if quoted else value
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(key, quoted=quoted)}: {_flow(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    return np.format_float_positional(value, trim="-")
