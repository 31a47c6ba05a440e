"""A sweep of language pairs, against batched `generate` and llama.cpp's server, pair by pair."""

import shutil
from functools import partial
from itertools import groupby

import torch
import transformers

import lmlang
from benchmarks.common import MODEL, Bench, header, row, seconds
from benchmarks.llama_server import served
from benchmarks.peers import lens_copy
from lmlang.models.load import load_model
from lmlang.models.locate import locate_model
from lmlang.sae.files import layer_file, load_sae
from tests.llama_cpp import write_model

LAYER, STRENGTH, PENALTY = 14, 2, 1.1
# Prompt languages, steering languages, sources per pair, and new tokens at most.
SWEEPS = (("fra,deu,spa", "fra,deu,spa,rus", 8, 64), ("fra", "deu,spa,rus,zho,arb,hin", 64, 128))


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
    plain = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    ours = load_model(locate_model(MODEL), "float32", torch.device("cpu"))
    gguf = write_model(MODEL, bench.scratch / "model.gguf")
    header(
        "pairs x sources", "lmlang, s", "generate, s", "speed-up", "with oneDNN too", "equal",
        "llama.cpp, s", "speed-up", "equal",
    )  # fmt: skip
    for prompt_langs, to, sources, most in SWEEPS:
        options = {"prompt_langs": prompt_langs, "to": to, "limit": sources, "max_new_tokens": most}
        options |= {"task": "translate", "from_": "rest", "layers": LAYER, "strength": STRENGTH}
        sweep = partial(lmlang.steer, vec, device="cpu", **options)
        elapsed, (made,) = seconds(sweep), sweep()
        rows = made.table("generations").to_pylist()
        shutil.rmtree(made.path)  # or a later run would time nothing
        pairs = groupby(rows, lambda r: (r["prompt_lang"], r["steer_lang"]))
        batches = [(lang, [r["prompt"] for r in some]) for (_, lang), some in pairs]
        jobs = [(vectors[lang], prompts, most) for lang, prompts in batches]
        times, outputs = [], []
        for model in (plain, ours.module):
            outputs.clear()
            work = (text for job in jobs for text in per_pair(model, tokenizer, sae, *job))
            times.append(seconds(partial(outputs.extend, work)))
            equal = sum(r["output"] == text for r, text in zip(rows, outputs, strict=True))
            # Rounding can turn a near tie, after which the texts part ways.
            assert equal >= 0.98 * len(rows), f"only {equal} of {len(rows)} outputs are equal"
        shape = f"{len(jobs)} x {len(rows) // len(jobs)}"
        ratios = (time / elapsed for time in times)
        cells = [shape, elapsed, times[0], *ratios, f"{equal} of {len(rows)}"]

        server_time, outputs = 0.0, []
        for number, (lang, prompts) in enumerate(batches):
            file = bench.scratch / f"{sources}-{number}.gguf"
            lmlang.export(vec, file, to=lang, from_="rest", layers=LAYER, strength=STRENGTH)
            taken, texts = served(gguf, file, tokenizer(prompts).input_ids, most, PENALTY)
            server_time, outputs = server_time + taken, outputs + texts
        equal = sum(r["output"] == text for r, text in zip(rows, outputs, strict=True))
        row(*cells, server_time, server_time / elapsed, f"{equal} of {len(rows)}")
