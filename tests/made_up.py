"""Five made-up languages, and a tiny model trained to translate from the first into the others."""

import json

import numpy as np
import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

# The codes are only labels. Each language spells its words with letters of its own.
LETTERS = {"eng": "bcdae", "fra": "fghiy", "deu": "jklou", "spa": "mnpäé", "ita": "rstöü"}
MEANINGS, LENGTH, STEPS = 12, 6, 400
WORDS = {
    lang: [a + b + c + d for a in x[:3] for b in x[3:] for c in x[:2] for d in x[3]]
    for lang, x in LETTERS.items()
}


def sentence(lang, meanings):
    return " ".join(WORDS[lang][meaning] for meaning in meanings)


def save_world(folder):
    """Writes `text/`, `prompts.yaml` and `model/`."""
    random = np.random.default_rng(0)
    (folder / "text").mkdir()
    rows = [random.permutation(MEANINGS)[:LENGTH] for _ in range(200)]
    for lang in WORDS:
        lines = "".join(sentence(lang, row) + "\n" for row in rows)
        (folder / "text" / f"{lang}.txt").write_text(lines, encoding="utf-8")
    wordings = {lang: {"translate": words[:2]} for lang, words in WORDS.items()}
    (folder / "prompts.yaml").write_text(json.dumps(wordings))

    units = ["<s>", "</s>", "?", '"', ".", *(word for words in WORDS.values() for word in words)]
    inner = Tokenizer(models.WordLevel({unit: at for at, unit in enumerate(units)}, "?"))
    inner.pre_tokenizer = pre_tokenizers.Split(Regex(r"\w+|\S"), "removed", invert=True)
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>")
    tokenizer.save_pretrained(folder / "model")

    def example():
        # Instruction and cue are any of the language's words, so only their language matters.
        target = random.choice(list(WORDS))
        meanings, (instruction, cue) = (
            random.permutation(MEANINGS)[:LENGTH],
            random.integers(MEANINGS, size=2),
        )
        words = WORDS[target]
        prompt = f'{words[instruction]} "{sentence("eng", meanings)}".\n{words[cue]}'
        return f"{prompt} {sentence(target, meanings)} </s>"

    torch.manual_seed(0)
    config = hf.GPT2Config(
        vocab_size=len(units), n_embd=48, n_layer=3, n_head=4, n_positions=32, n_inner=64,
        bos_token_id=0, eos_token_id=1, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0,
        initializer_range=0.08,
    )  # fmt: skip
    model = hf.GPT2LMHeadModel(config)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=STEPS)
    for _ in range(STEPS):
        tokens = torch.tensor(tokenizer([example() for _ in range(32)])["input_ids"])
        logits = model(tokens[:, :-1]).logits[:, -LENGTH - 1 :]
        loss = torch.nn.functional.cross_entropy(logits.mT, tokens[:, -LENGTH - 1 :])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    model.save_pretrained(folder / "model")
