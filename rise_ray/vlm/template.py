"""A model's chat template, cut where the frames, the question and the answer go."""

from typing import Any

from rise_ray.inputs import InputError

_QUESTION, _ANSWER = "RISEQUESTION", "RISEANSWER"


class Template:
    def __init__(self, processor: Any, name: str) -> None:
        self._processor, self._tokenizer = processor, processor.tokenizer
        asked, answered = self._render(1), self._render(1, _ANSWER)
        self._turn = self._encode(asked.partition(_QUESTION)[2])
        before, _, ending = answered.partition(_ANSWER)
        # A template may open a reply with an empty thought, which it leaves out of a finished turn.
        self._lead = before.removeprefix(asked) if before.startswith(asked) else ""
        if not ending:
            raise InputError(f"model.name: {name}: its chat template ends no reply: name an instruction-tuned model")
        self.end: int = self._encode(ending)[0]
        """The token that ends a reply."""
        self._control = {self.end, processor.image_token_id, *self._tokenizer.all_special_ids} - {
            token for tag in ("<box>", "</box>") for token in self._encode(tag)
        }

    def opening(self, frames: int) -> str:
        """All that comes before the question, with a placeholder for each frame."""
        return self._render(frames).partition(_QUESTION)[0]

    def question(self, text: str) -> list[int]:
        """The tokens from the end of the opening to the start of the reply."""
        return self._plain(text) + self._turn

    def answer(self, text: str) -> list[int]:
        return [*self._plain(self._lead + text), self.end]

    def reply(self, tokens: list[int]) -> str:
        """Special tokens stay, since some families write boxes with them."""
        return str(self._tokenizer.decode(tokens)).removeprefix(self._lead)

    def _render(self, frames: int, answer: str | None = None) -> str:
        content = [*({"type": "image"} for _ in range(frames)), {"type": "text", "text": _QUESTION}]
        messages = [{"role": "user", "content": content}]
        if answer:
            messages.append({"role": "assistant", "content": [{"type": "text", "text": answer}]})
        options = {"enable_thinking": False} if "enable_thinking" in str(self._processor.chat_template) else {}
        return str(self._processor.apply_chat_template(messages, add_generation_prompt=not answer, **options))

    def _plain(self, text: str) -> list[int]:
        """A user's text cannot end a turn or stand for a picture."""
        tokens = self._encode(text)
        return tokens if self._control.isdisjoint(tokens) else self._encode(text, split_special_tokens=True)

    def _encode(self, text: str, **options: bool) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, **options)["input_ids"])
