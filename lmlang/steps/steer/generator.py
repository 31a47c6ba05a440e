"""The model of a `steer` or `calibrate` job: it words the prompts, and generates the answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice

from langcodes import Language

from lmlang.console import note
from lmlang.corpora.prompts import Prompts
from lmlang.errors import LmlangError
from lmlang.hardware import choose_device
from lmlang.languages import ENGLISH, base_code
from lmlang.models.answers import Expected
from lmlang.models.chat import Turns, prompt_tokens
from lmlang.models.endings import AnswerDecoding, Generation
from lmlang.models.generate import Request, generate
from lmlang.models.load import load_model, load_shape, load_tokenizer
from lmlang.models.locate import ModelRef
from lmlang.models.model import LanguageModel
from lmlang.models.tokens import Tokenizer
from lmlang.steps.steer.examples import Example, Task
from lmlang.steps.steer.settings import Setting

THINKING_TOKENS = 2048  # what a model may spend on a thought, beside --max-new-tokens
# A model needs its chat template if this share of a few plain prompts gets no answer.
_SILENT_SHARE, _TRIAL_PROMPTS, _TRIAL_TOKENS = 0.25, 8, 4


@dataclass(frozen=True)
class Generator:
    """Turns sources into prompts, and prompts into answers. The weights load on first use.

    Attributes:
        ref: The model.
        task: What is asked of each source. Without one, a source is a free prompt.
        prompts: The wording of the instructions.
        prompt_langs: The languages that instructions are worded in.
        system: The system prompt of every example that has none of its own.
        langs: The languages that have vectors, in which an answer may be.
        max_new_tokens: The longest answer.
        repetition_penalty: 1 is none.
        dtype: The model's precision.
        device: Where the model runs.
        batch_size: The most outputs that are made at once. None suits the device.
    """

    ref: ModelRef
    task: Task | None
    prompts: Prompts
    prompt_langs: Sequence[str]
    system: str | None
    langs: Sequence[str]
    max_new_tokens: int
    repetition_penalty: float
    dtype: str
    device: str
    batch_size: int | None

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.ref)

    @property
    def model(self) -> LanguageModel:
        return load_model(self.ref, self.dtype, choose_device(self.device))

    @property
    def positions(self) -> int | None:
        """The most tokens that the model can read, where it states that."""
        return load_shape(self.ref).positions

    @cached_property
    def decoding(self) -> AnswerDecoding:
        """Greedy decoding. A task's answer is one line."""
        return AnswerDecoding(
            self.max_new_tokens,
            self.repetition_penalty,
            one_line=bool(self.task),
            expected=self._expected(self.task) if self.task else Expected(),
        )

    def _expected(self, task: Task) -> Expected:
        translates = task.name == "translate"
        return Expected(
            names=self._cues(task.name),
            languages=_language_names(self.langs),
            follows_source=translates,
            may_translate_into_english=translates and base_code(task.source_lang) != ENGLISH,
        )

    def _cues(self, task: str) -> tuple[str, ...]:
        """A task's words for its answer, such as "translation". A preamble may use any of them."""
        bundled = [by_task[task] for by_task in Prompts.load(None).wordings.values()]
        used = [self.prompts.wording(lang, task) for lang in self.prompt_langs]
        cues = {cue.strip(" :：").casefold() for _instruction, cue in bundled + used}
        return tuple(sorted(cues - {""}))

    def prompt(self, example: Example, lang: str, asked: str | None = None) -> Turns:
        """The turns for an example, worded in `lang`. `asked` is a language to ask for."""
        text = self.prompts.format(
            self.task.name if self.task else None, lang, example.source, asked
        )
        has_system = any(role == "system" for role, _ in example.earlier)
        system = [("system", self.system)] if self.system and not has_system else []
        return (*system, *example.earlier, ("user", text))

    def prompt_in(self, setting: Setting, example: Example) -> Turns:
        return self.prompt(example, setting.worded_in, setting.steer_lang if setting.asks else None)

    def encode(self, prompts: Sequence[Turns], chat: bool = False) -> list[list[int]]:
        """The prompts' tokens. A prompt that leaves no room for the answer is refused."""
        encoded = prompt_tokens(self.tokenizer, prompts, chat)
        longest, limit = max(map(len, encoded)), self.positions
        if limit and longest + self.max_new_tokens > limit:
            remedy = "lower --max-source-tokens or --max-new-tokens"
            if not self.task:
                _, text = prompts[list(map(len, encoded)).index(longest)][-1]
                remedy = f"shorten the one that starts {text[:40]!r}, or lower --max-new-tokens"
            raise LmlangError(
                f"{self.ref.name} reads at most {limit} tokens, and a prompt has {longest}; "
                f"{remedy}"
            )
        return encoded

    def needs_chat_template(self, examples: Mapping[str, Sequence[Example]]) -> bool:
        """Whether the model, unsteered, ends its turn at once on many of these plain prompts.

        `examples` are by the language of the prompt. Every language is tried at least once.
        """
        langs = islice(cycle(examples), max(_TRIAL_PROMPTS, len(examples)))
        prompts = [
            self.prompt(examples[lang][at % len(examples[lang])], lang)
            for at, lang in enumerate(langs)
        ]
        requests = [Request(tokens) for tokens in self.encode(list(dict.fromkeys(prompts)))]
        briefly = replace(self.decoding, max_new_tokens=min(_TRIAL_TOKENS, self.max_new_tokens))
        results = [result for batch in self._run(requests, briefly) for result in batch.values()]
        silent = sum(not result.truncated and not result.text.strip() for result in results)
        if silent < _SILENT_SHARE * len(results):
            return False
        note(
            f"{self.ref.name} gave no answer to {silent} of {len(results)} plain prompts, so its "
            "chat template is used; --no-chat prevents that"
        )
        return True

    def generate(
        self, requests: Sequence[Request], decoding: AnswerDecoding
    ) -> Iterator[dict[int, Generation]]:
        """Yields batches of results, by the requests' indices.

        Thinking does not count towards the limit on new tokens. An output that it has pushed over
        the limit is made again with more room, so that other models need no memory for that room.
        """
        cut_short = []
        for batch in self._run(requests, decoding):
            again = {at for at, made in batch.items() if made.truncated and made.thought_length}
            cut_short += sorted(again)
            yield {at: made for at, made in batch.items() if at not in again}
        if not cut_short:
            return
        room = THINKING_TOKENS
        if positions := self.positions:
            longest = max(len(request.prompt) for request in requests)
            room = min(room, positions - longest - decoding.max_new_tokens)
        total = decoding.max_new_tokens + room
        longer = replace(decoding, max_new_tokens=total, thinking_tokens=room)
        for batch in self._run([requests[at] for at in cut_short], longer):
            yield {cut_short[at]: made for at, made in batch.items()}

    def _run(
        self, requests: Sequence[Request], decoding: AnswerDecoding
    ) -> Iterator[dict[int, Generation]]:
        if requests:
            yield from generate(self.model, self.tokenizer, requests, decoding, self.batch_size)


def _language_names(langs: Sequence[str]) -> tuple[str, ...]:
    """What each language is called, in English and in itself. A user's own label has no name."""
    names = set()
    for code in filter(None, map(base_code, langs)):
        language = Language.get(code).prefer_macrolanguage()
        names |= {language.language_name("en"), language.language_name(language)}
    return tuple(sorted(name.casefold() for name in names))
