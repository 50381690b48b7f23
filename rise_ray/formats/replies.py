"""Finds the letter or the JSON in a model's reply. Whatever could be read in two ways is not read at all."""

import json
import re
from collections.abc import Mapping

MAX_REPLY = 20_000  # characters, thinking aside: room for a hundred labelled boxes, and a bound on the parsers' work

_DECODER = json.JSONDecoder(parse_int=float)
_OPENING = re.compile(r"[\[{]")
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*["']""")

_DECORATION = " \t\r\n*_`\"'()[]{}<>.:$"
_DECLARED = re.compile(r"(?:answer|(?:correct|best) (?:option|choice)|boxed)(?:\W+(?:is|would be|option))*\W*$", re.I)
_DENIED_BEFORE = re.compile(r"(?:\bnot|n['\u2019]t|\bcannot|\bneither|\bnor|\bthan)(?: be| option)*[ *(\"]+$", re.I)
_DENIED_AFTER = re.compile(r"[*)\"]* (?:is|would be|seems)(?: not| wrong| incorrect| unlikely|n['\u2019]t)")
_HEDGED = re.compile(r"[*)\"]*(?:,? (?:or|and)(?: maybe| possibly| option)*|,| ?/)[ *(\"]*[A-Z]\b(?! is)")
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n])[\s*\"-]*$")
_NOUN_FOLLOWS = re.compile(r" (?!(?:is|or|and|because|since|as|seems|would)\b)\w")
_NAMES_A_THING = re.compile(r"\b(?:vehicle|car|truck|bus|pedestrian|cyclist|user|lane|box|frame|image|point) $", re.I)
_SMALL_LETTER = re.compile(r"(?<=[\s*(\"{:])[a-z](?=[*)\"}$.]*[ \t\r]*$)", re.M)  # ending its line, "a" is no article
_CONTEXT = 48  # characters before a letter: longer than any phrase above


def final_part(reply: str) -> str | None:
    """The reply after its thinking. None if the thinking never ends, or the rest is over `MAX_REPLY`."""
    final = reply.rpartition("</think>")[2]
    return None if "<think>" in final or is_too_long(final) else final


def is_too_long(reply: str) -> bool:
    return len(reply.rpartition("</think>")[2]) > MAX_REPLY


def json_values(text: str) -> list[object]:
    """The outermost JSON lists and objects among prose, with every number a float.

    There are none if one is broken or cut off, since its surviving parts would pass for a shorter answer.
    """
    values, position = [], 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except (json.JSONDecodeError, RecursionError):
            if _NESTED.match(text, opening.start()):
                return []
            position = opening.end()
        else:
            values.append(value)
    return values


def letter(text: str, options: Mapping[str, str]) -> str | None:
    """The one option that the text declares to be the answer, or else the one that it names."""
    bare = text.strip(_DECORATION)
    for candidate in (bare, bare.upper()):
        if candidate in options:
            return candidate
    named, declared = set(), set()
    for found in re.finditer(rf"(?<![\w'\u2019-])(?:{'|'.join(map(re.escape, options))})(?![\w'\u2019-])", text):
        key, before, after = found[0], _before(found), text[found.end() :]
        is_word = (key == "I" or (key == "A" and _SENTENCE_START.search(before))) and _NOUN_FOLLOWS.match(after)
        if is_word and not after.startswith(f" {options[key]}"):
            continue
        if _NAMES_A_THING.search(before) or _DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after):
            continue
        named.add(key)
        if _DECLARED.search(before) and not _HEDGED.match(after):
            declared.add(key)
    for found in _SMALL_LETTER.finditer(text):
        if (key := found[0].upper()) in options and _DECLARED.search(_before(found)):
            declared.add(key)
    chosen = declared or named
    return chosen.pop() if len(chosen) == 1 else None


def _before(found: re.Match[str]) -> str:
    return found.string[max(found.start() - _CONTEXT, 0) : found.start()]
