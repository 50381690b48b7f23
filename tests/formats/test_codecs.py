import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from rise_ray.formats.codecs import Codec
from rise_ray.formats.questions import (
    BoxesQuestion,
    ChoiceQuestion,
    FutureBoxesQuestion,
    InteractionsQuestion,
    LinesQuestion,
)
from rise_ray.formats.replies import MAX_REPLY

REF = (100, 200, 300, 400)
COMMON = {"id": "q", "type": "t", "scope": "dynamic", "text": "What of {0}?", "refs": [REF]}
CHOICE = ChoiceQuestion(**COMMON, options={"A": "left", "B": "straight", "C": "right", "D": "stop"}, answer="B")
BOXES = BoxesQuestion(**COMMON, answer=[])
FUTURE = FutureBoxesQuestion(**COMMON, answer=[REF] * 3)
PAIRS = InteractionsQuestion(**COMMON, answer=[])
ONE, TWO = (1, 2, 3, 4), (5, 6, 7, 8)
PLAIN, QWEN = Codec(), Codec(name="qwen2.5-vl", size=(896, 504))
CODECS = [PLAIN, QWEN, *(Codec(name=name) for name in ("qwen3-vl", "internvl", "minicpm", "gemini"))]


@pytest.mark.parametrize(
    "reply",
    [
        *("B", "b", " B.\n", "(B)", "**B**", '"B"', "B) straight", "B. straight", "```\nB\n```", "Answer: B"),
        *('{"answer": "B"}', '```json\n"B"\n```', r"$\boxed{B}$", "<answer>B</answer>", "I think B."),
        "The answer is B.",
        "A car is approaching, so B.",
        "It is B, not C.",
        "A is wrong. The correct option is B.",
        "Both A and C are possible at first, but the answer is B.",
        "<think>Maybe A, or C.</think>B",
        *("The answer is b", "Answer: (b).\nIt keeps its lane.", "I see a car. The answer is **b**."),
    ],
)
def test_reads_a_letter(reply):
    assert PLAIN.parse(CHOICE, reply) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        *("", "E", "AB", "A or B", "A, B", "The answer is A or B.", "Not B.", "I cannot tell.", "straight ahead"),
        *("The answer is a car.", "The answer is a or b", "The answer is not b.", "Answer: b\nAnswer: C", "Plan b"),
        "A car is turning.",
        "Vehicle A is hidden, I cannot tell.",
        "Answer: A\nAnswer: B",
        "A. left\nB. straight\nC. right\nD. stop",
        "<think>The answer is B",
    ],
)
def test_never_guesses_a_letter(reply):
    assert PLAIN.parse(CHOICE, reply) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("[]", []),
        ("There are none: []", []),
        ("[[1,2,3,4],[5,6,7,8]]", [ONE, TWO]),
        ("Sure!\n```json\n[\n  [1, 2, 3.0, 4]\n]\n```\nI found [1] box [see above].", [ONE]),
        ("Near [100,200,300,400] there is [[1,2,3,4]].", [ONE]),
        ('{"answer": [[1,2,3,4]]}', [ONE]),
        ("[[1,2,3,4]], so: [[1,2,3,4]]", [ONE]),
        ("<think>[[5,6,7,8]]</think>[[1,2,3,4]]", [ONE]),
        ("There are none.", None),
        ("[[1,2,3,4]] or [[5,6,7,8]]", None),
        ("[[1,2,3,4],[5,6,7", None),
        ("[[1,2,3,4],[5,6,7]]", None),
        ('[["1","2","3","4"]]', None),
        ("[[true,2,3,4]]", None),
        ("[[NaN,2,3,4]]", None),
        ("[[1e999,2,3,4]]", None),
        pytest.param(f"[[{'9' * 5000},2,3,4]]", None, id="huge number"),
        pytest.param("[" * MAX_REPLY, None, id="deep nesting"),
        pytest.param("[[1,2,3,4]]" + " " * MAX_REPLY, None, id="too long"),
    ],
)
def test_plain_boxes(reply, expected):
    assert PLAIN.parse(BOXES, reply) == expected


@pytest.mark.parametrize(
    ("codec", "reply", "expected"),
    [
        (QWEN, '```json\n[{"bbox_2d": [224, 126, 448, 504], "label": "car"}]\n```', [(250, 250, 500, 1000)]),
        (Codec(name="qwen3-vl"), '{"bbox_2d": [1,2,3,4]}\n{"bbox_2d": [5,6,7,8]}', [ONE, TWO]),
        (Codec(name="gemini"), '[{"box_2d": [2,1,4,3], "label": "car"}]', [ONE]),
        (
            Codec(name="internvl"),
            "<ref>car</ref><box>[[1, 2, 3, 4]]</box><ref>bus</ref><box>[[5,6,7,8]]</box>",
            [ONE, TWO],
        ),
        (Codec(name="internvl"), "Near <box>[[100,200,300,400]]</box> is a car[[1,2,3,4]]", [ONE]),
        (Codec(name="minicpm"), "<ref>car</ref><box>1 2 3 4</box><box>5 6 7 8</box>", [ONE, TWO]),
        (Codec(name="minicpm"), "<box>1 2 3 4</box><box>5 6", None),
        (PLAIN, '[{"box_2d": [2,1,4,3]}]', None),
    ],
)
def test_native_boxes(codec, reply, expected):
    assert codec.parse(BOXES, reply) == expected


def test_future_boxes_are_three_and_items_hold_one_box_or_two():
    assert PLAIN.parse(FUTURE, json.dumps([ONE, TWO, ONE])) == [ONE, TWO, ONE]
    assert PLAIN.parse(PAIRS, json.dumps([[ONE], [ONE, TWO]])) == [[ONE], [ONE, TWO]]
    for question, wrong in (
        (FUTURE, [ONE, TWO]),
        (FUTURE, [ONE] * 4),
        (PAIRS, [ONE]),
        (PAIRS, [[ONE] * 3]),
        (PAIRS, [[]]),
    ):
        assert PLAIN.parse(question, json.dumps(wrong)) is None


def test_refs_are_written_in_each_familys_own_way():
    assert [codec.prompt(BOXES).splitlines()[0] for codec in CODECS] == [
        "What of [100,200,300,400]?",
        "What of [90,101,269,202]?",
        "What of [100,200,300,400]?",
        "What of <box>[[100,200,300,400]]</box>?",
        "What of <box>100 200 300 400</box>?",
        "What of [200,100,400,300]?",
    ]


def test_other_braces_in_a_question_stay_text():
    question = CHOICE.model_copy(update={"text": "{0} {1} {name} {", "options": {"B": "behind {0}"}})
    assert PLAIN.prompt(question).startswith("[100,200,300,400] {1} {name} {\nB. behind [100,200,300,400]\n")


def test_only_qwen_2_5_has_a_size():
    for fields in ({"name": "qwen2.5-vl"}, {"name": "plain", "size": (896, 504)}):
        with pytest.raises(ValidationError, match="give size"):
            Codec(**fields)


def _numbers(nested):
    return [n for part in nested for n in _numbers(part)] if isinstance(nested, list | tuple) else [nested]


_box = st.tuples(*[st.integers(0, 1000)] * 4)
_questions = st.one_of(
    *(
        st.lists(_box, max_size=4).map(lambda a, k=kind: k(**COMMON, answer=a))
        for kind in (BoxesQuestion, LinesQuestion)
    ),
    st.lists(_box, min_size=3, max_size=3).map(lambda a: FutureBoxesQuestion(**COMMON, answer=a)),
    st.lists(st.lists(_box, min_size=1, max_size=2), max_size=3).map(
        lambda a: InteractionsQuestion(**COMMON, answer=a)
    ),
)


@given(_questions)
def test_every_codec_reads_what_it_writes(question):
    for codec in CODECS:
        reading = codec.parse(question, codec.answer(question))
        assert list(map(len, reading)) == list(map(len, question.answer))
        assert _numbers(reading) == pytest.approx(_numbers(question.answer), abs=1 if codec.size else 0)


@pytest.mark.parametrize("option", ["A car", "not lane C", "the one at {0}", "more than"])
def test_a_spelt_choice_is_read_as_its_letter_whatever_its_words(option):
    question = CHOICE.model_copy(update={"options": CHOICE.options | {"B": option}, "answer": "B"})
    for codec in CODECS:
        reply = codec.answer(question, spelt=True)
        assert reply.startswith(option[:5])
        assert codec.parse(question, reply) == "B"


@given(st.lists(st.sampled_from([*'[]{},:"AB -.', "1", "[1,2,3,4]", "<box>", "</box>", '"answer"', '"bbox_2d"'])))
def test_any_reply_is_read_or_refused_whatever_the_true_answer(pieces):
    reply = "".join(pieces)
    others = [(CHOICE, "A"), (BOXES, [ONE]), (FUTURE, [ONE] * 3), (PAIRS, [[ONE]])]
    for codec in CODECS:
        for question, other in others:
            assert codec.parse(question, reply) == codec.parse(question.model_copy(update={"answer": other}), reply)
