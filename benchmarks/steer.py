"""A sweep of language pairs, against batched `generate` and llama.cpp's server, pair by pair."""

import shutil
from functools import partial
from itertools import groupby

import torch
import transformers

import lmlang
from benchmarks.common import MODEL, Bench, header, row, seconds
from benchmarks.llama_server import SETTINGS, served
from benchmarks.peers import lens_copy
from lmlang.models.load import load_model
from lmlang.models.locate import locate_model
from lmlang.sae.files import layer_file, load_sae
from tests.llama_cpp import write_model

LAYER, STRENGTH, PENALTY = 14, 2, 1.1
# Prompt languages, steering languages, sources per pair, and new tokens at most.
SWEEPS = (("fra", "deu,spa,rus,zho,arb,hin", 64, 128), ("fra,deu,spa", "fra,deu,spa,rus", 8, 64))


class EndOfLine(transformers.StoppingCriteria):
    """Quicker than `stop_strings`, which tabulates the vocabulary on every call."""

    def __init__(self, tokenizer: transformers.PreTrainedTokenizerBase, start: int) -> None:
        self.decode, self.start = partial(tokenizer.batch_decode, skip_special_tokens=True), start

    def __call__(self, tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return torch.tensor(
            ["\n" in text.lstrip() for text in self.decode(tokens[:, self.start :])]
        )


def per_pair(model, tokenizer, sae, vector, prompts: list[str], most: int) -> list[str]:
    def four_steps(_module: object, _args: object, hidden: torch.Tensor) -> torch.Tensor:
        codes = sae.encode(hidden)
        return sae.decode(codes + STRENGTH * vector) + (hidden - sae.decode(codes))

    batch = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    # The penalty would count the pad token as seen, so a token of the prompt's pads instead.
    tokens = torch.where(batch.attention_mask.bool(), batch.input_ids, batch.input_ids[:, -1:])
    with model.model.layers[LAYER].register_forward_hook(four_steps):
        output = model.generate(
            tokens,
            attention_mask=batch.attention_mask,
            max_new_tokens=most,
            repetition_penalty=PENALTY,
            stopping_criteria=[EndOfLine(tokenizer, tokens.shape[1])],
        )
    texts = tokenizer.batch_decode(output[:, tokens.shape[1] :], skip_special_tokens=True)
    return [text.lstrip().split("\n")[0].rstrip() for text in texts]


def run(bench: Bench) -> None:
    acts = lmlang.cache_acts(bench.parallel_corpus, model=MODEL, layers=LAYER, rows=60)
    (suite,) = lmlang.train(acts, expansion=8, steps=150, batch_tokens=512)
    (vec,) = lmlang.langvec(suite)
    vectors = {r["lang"]: torch.tensor(r["vector"]) for r in vec.table("langvecs").to_pylist()}
    sae = lens_copy(load_sae(layer_file(suite.path, LAYER)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    ours = load_model(locate_model(MODEL), "float32", torch.device("cpu"))
    gguf = write_model(MODEL, bench.scratch / "model.gguf")
    fastest: dict[int, tuple[str, ...]] = {}  # the server's setting, tried on a sweep's first pair

    def by_generate(lang: str, prompts: list[str], most: int) -> tuple[float, list[str]]:
        """It gets lmlang's own copy of the model, whose products go through oneDNN."""
        texts: list[str] = []
        work = partial(per_pair, ours.module, tokenizer, sae, vectors[lang], prompts, most)
        return seconds(lambda: texts.extend(work())), texts

    def by_server(lang: str, prompts: list[str], most: int) -> tuple[float, list[str]]:
        if not (file := bench.scratch / f"{lang}.gguf").exists():
            lmlang.export(vec, file, to=lang, from_="rest", layers=LAYER, strength=STRENGTH)
        batch = partial(served, gguf, file, tokenizer(prompts).input_ids, most, PENALTY)
        if most in fastest:
            return batch(fastest[most])
        tried = {setting: batch(setting) for setting in SETTINGS}
        fastest[most] = min(tried, key=lambda setting: tried[setting][0])
        return tried[fastest[most]]

    peers = [
        f"{peer}, {cell}" for peer in ("generate", "llama.cpp") for cell in ("s", "ratio", "equal")
    ]
    header("pairs x sources", "lmlang, s", *peers)
    for prompt_langs, to, sources, most in SWEEPS:
        options = {"prompt_langs": prompt_langs, "to": to, "limit": sources, "max_new_tokens": most}
        options |= {"task": "translate", "from_": "rest", "layers": LAYER, "strength": STRENGTH}
        sweep = partial(lmlang.steer, vec, device="cpu", **options)
        elapsed, (made,) = seconds(sweep), sweep()
        rows = made.table("generations").to_pylist()
        shutil.rmtree(made.path)  # or a later run would time nothing
        pairs = groupby(rows, lambda r: (r["prompt_lang"], r["steer_lang"]))
        batches = [(lang, [r["prompt"] for r in some]) for (_, lang), some in pairs]
        cells, agreeing = [f"{len(batches)} x {sources}", elapsed], []
        for peer in (by_generate, by_server):
            results = [peer(lang, prompts, most) for lang, prompts in batches]
            taken = sum(time for time, _ in results)
            outputs = (text for _, texts in results for text in texts)
            equal = sum(r["output"] == text for r, text in zip(rows, outputs, strict=True))
            agreeing.append(equal / len(rows))
            cells += [taken, taken / elapsed, f"{equal} of {len(rows)}"]
        row(*cells)
        # Rounding can turn a near tie, after which the texts part ways.
        assert min(agreeing) >= 0.98, "too few outputs are equal"
