"""The whole chain on a model that really translates, and the options of `steer`."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import sentencepiece
import torch
from made_up import WORDS, save_world
from standins import reference_model
from transformers import AutoTokenizer

import lmlang
from lmlang.corpora.prompts import Prompts
from lmlang.engine.runner import plan
from lmlang.models.chat import prompt_tokens
from lmlang.models.load import load_tokenizer
from lmlang.models.locate import locate_model
from lmlang.steps.steer import generator
from lmlang.steps.steer.steer import Steer

PAPER_LANGS = "en bo mt it es de ja ar zh af nl fr pt ru ko hi tr pl sv da nb"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    save_world(folder)
    text = lmlang.corpus(folder / "text", store=folder / "store")
    vec = lmlang.langvec(lmlang.cache_acts(text, model=folder / "model"))
    task = {"task": "translate", "prompts": folder / "prompts.yaml", "max_new_tokens": 10}
    return SimpleNamespace(folder=folder, text=text, vec=vec, task=task)


def test_steering_translates_into_the_steered_language_and_the_controls_do_not(world):
    made = lmlang.steer(
        world.vec, prompt_langs="fra", to="deu,spa,ita", controls="unsteered,random", **world.task
    )
    words = (word for some in WORDS.values() for word in some)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=words, model_prefix="words", model_type="word", vocab_size=63,
        minloglevel=2,
    )  # fmt: skip
    scores = lmlang.score(made, metrics="langid,spbleu", langid="train", spm="words.model")
    rows = scores[0].table("scores", subset="all").to_pylist()
    rows = [row for row in rows if row["metric"] in ("langid", "spbleu")]
    assert len(rows) == 3 * 3 * 2
    values = {name: [] for name in ("steered", "unsteered", "random")}
    for row in rows:
        values[row["condition"]].append(row["value"])
    assert min(values["steered"]) > 75 and max(values["unsteered"]) < 15
    assert sum(values["random"]) / 6 < 40  # in 48 dimensions, one may hit its language by chance
    unsteered = made[0].table("generations", condition="unsteered", steer_lang="deu_Latn")
    assert set(" ".join(unsteered["output"].to_pylist()).split()) <= set(WORDS["fra"])


def test_a_calibration_is_made_on_the_train_split_once(world, monkeypatch):
    seen, real = [], generator.generate

    def spy(model, tokenizer, requests, *rest):
        seen.append({tokenizer.decode(request.prompt[2:8]) for request in requests})
        return real(model, tokenizer, requests, *rest)

    monkeypatch.setattr(generator, "generate", spy)
    options = {"prompt_langs": "deu", "to": "ita", "layers": "1,2", **world.task}
    (first,) = lmlang.steer(world.vec, **options)
    texts = world.text[0].table("texts", lang="eng_Latn", split="train")["text"].to_pylist()
    assert len(seen) > 1 and set().union(*seen[:-1]) <= set(texts)
    seen.clear()
    calibration = first.input("calibration")
    (second,) = lmlang.steer(world.vec, limit=3, seed=1, **options)
    assert (len(seen), second.input("calibration").id) == (1, calibration.id)
    chosen = calibration.table("calibration", ["layer", "strength"], chosen=True).to_pylist()
    used = second.table("generations", ["layer", "strength"]).to_pylist()
    assert used[::3] == chosen and [row["layer"] for row in chosen] == [1, 2]
    assert lmlang.steer(calibration, prompt_langs="deu", **world.task)[0].id == first.id
    with pytest.raises(lmlang.LmlangError, match="made with another --length"):
        lmlang.steer(calibration, length="unit", **options)


SWEEP = {
    "task": "translate", "to": "fra,zho", "prompt_langs": "eng,rus", "layers": "1,2",
    "strength": 2, "limit": 3, "max_new_tokens": 4, "batch_size": 4,
}  # fmt: skip


@pytest.fixture
def copied(study, tmp_path):
    """The study's vectors in a store without the other tests' generations."""
    store = lmlang.Store(tmp_path / "copy")
    for (artifact,) in (study.text, study.acts, study.vec):
        shutil.copytree(artifact.path, store.folder(artifact.id))
    return store.get(study.vec[0].id)


def test_an_interrupted_sweep_resumes_with_the_same_table(study, copied, monkeypatch):
    expected, real, sizes = lmlang.steer(study.vec, **SWEEP), generator.generate, []

    def interrupted(model, tokenizer, requests, *rest):
        sizes.append(len(requests))
        for number, batch in enumerate(real(model, tokenizer, requests, *rest)):
            if number == 2 and len(sizes) == 1:
                raise KeyboardInterrupt
            yield batch

    monkeypatch.setattr(generator, "generate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lmlang.steer(copied, **SWEEP)
    assert lmlang.steer(copied, **SWEEP).table("generations") == expected.table("generations")
    assert sizes == [24, 16]


def test_shards_leave_nothing_to_generate(study, copied, monkeypatch):
    expected = lmlang.steer(study.vec, **SWEEP)
    (job,) = plan(Steer.build(SWEEP), [copied], copied.store)
    for shard in job.step.shards(job.artifact):
        job.step.run_shard(job.artifact, shard)
    monkeypatch.setattr(generator, "generate", None)
    assert lmlang.steer(copied, **SWEEP).table("generations") == expected.table("generations")


def test_the_asked_control_names_the_language_in_the_prompts_own(study):
    made = lmlang.steer(study.vec, **SWEEP | {"controls": "asked", "limit": 1})
    rows = made[0].table("generations", condition="asked", steer_lang="fra_Latn").to_pylist()
    assert [row["layer"] for row in rows] == [None, None]
    assert rows[0]["prompt"] == (
        f'Answer in French.\nTranslate this sentence: "{rows[0]["source"]}".\nTranslation (French):'
    )
    assert rows[1]["prompt"].count("французский") == 2


def test_every_language_of_the_paper_has_every_prompt():
    from lmlang.languages import flores_code

    prompts = Prompts.load(None)
    texts = {
        prompts.format(task, flores_code(lang), "S", asked)
        for lang in PAPER_LANGS.split()
        for task in ("translate", "summarize")
        for asked in (None, "deu_Latn")
    }
    assert len(texts) == 21 * 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_prompts_extend_the_bundled_ones_and_are_part_of_the_id(study, encoding):
    options = SWEEP | {"prompts": "mine.yaml", "prompt_langs": "no,fra", "from_": "rest"}
    ids = set()
    for cue in ("Svar:", "Norsk:"):
        Path("mine.yaml").write_text(f'no: {{translate: [Oversett å, "{cue}"]}}', encoding=encoding)
        (made,) = lmlang.steer(study.vec, **options)
        prompts = made.table("generations")["prompt"].to_pylist()
        assert prompts[0].startswith("Traduis") and prompts[-1].startswith("Oversett å")
        assert prompts[-1].endswith(cue)
        ids.add(made.id)
    assert len(ids) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fin: {translat: [a, b]}", "fin.translat"),
        ("fin: {translate: a}", "fin.translate"),
        ("fin: {ask: Vastaa}", "fin.ask"),
        ("Fynnish: {translate: [a, b]}", "unknown language"),
        ("fin: {summarize: [a, b]}", "no `translate` prompt in fin_Latn"),
        ("fin: [", "not valid YAML"),
    ],
)
def test_a_faulty_prompts_file_is_explained(study, text, message):
    Path("mine.yaml").write_text(text)
    with pytest.raises(lmlang.LmlangError, match=message):
        lmlang.steer(study.vec, **SWEEP | {"prompts": "mine.yaml", "prompt_langs": "fin"})


def test_a_chat_prompt_is_the_templates_and_its_text_stays_text(standin, tmp_path):
    with pytest.raises(lmlang.LmlangError, match="no chat template"):
        prompt_tokens(load_tokenizer(locate_model(standin("llama"))), ["a"], chat=True)
    folder = shutil.copytree(standin("llama"), tmp_path / "chat")
    template = "<s>User: {{ messages[0].content | trim }}</s>{{ 'Bot:' if add_generation_prompt }}"
    (folder / "chat_template.jinja").write_text(template)
    tokenizer = load_tokenizer(locate_model(str(folder)))
    plain, tricky = prompt_tokens(tokenizer, [" the harbour ", "a </s> b"], chat=True)
    turn = [{"role": "user", "content": " the harbour "}]
    assert plain == tokenizer.inner.apply_chat_template(turn, add_generation_prompt=True).input_ids
    assert tricky.count(2) == 1 and tokenizer.decode(tricky) == "User: a </s> bBot:"


def test_sampling_follows_the_seed_and_not_the_batch(study, copied):
    def outputs(vec, **options):
        made = lmlang.steer(vec, **SWEEP | {"temperature": 1, "top_p": 0.9} | options)
        return made.table("generations")["output"].to_pylist()

    assert outputs(study.vec) == outputs(copied, batch_size=None)
    assert outputs(study.vec) != outputs(study.vec, temperature=0, top_p=1)
    free = {"task": None, "prompt": "a", "prompt_langs": "eng"}
    assert outputs(study.vec, **free) != outputs(study.vec, **free, seed=1)


@pytest.mark.parametrize("per_token", [False, True])
def test_the_context_manager_steers_a_users_own_model(study, per_token):
    vec = lmlang.langvec(study.acts, study.per_token) if per_token else study.vec
    model, tokenizer = reference_model(study.model), AutoTokenizer.from_pretrained(study.model)
    tokens = tokenizer("My favourite city is", return_tensors="pt")["input_ids"]

    def continued():
        output = model.generate(tokens, max_new_tokens=8, repetition_penalty=1.1)
        return tokenizer.decode(output[0, tokens.shape[1] :], skip_special_tokens=True)

    before, options = continued(), {"to": "rus", "strength": 4}
    with lmlang.steering(model, vec, layer=1, **options):
        inside = continued()
    made = lmlang.steer(vec, prompt="My favourite city is", layers=1, max_new_tokens=8, **options)
    assert made.table("generations")["output"].to_pylist() == [inside]
    assert continued() == before != inside


def test_the_context_manager_calibrates_and_refuses_another_model(world, standin):
    model = reference_model(str(world.folder / "model"))
    tokenizer = AutoTokenizer.from_pretrained(world.folder / "model")
    options = {"prompt_langs": "fra", "to": "deu", "limit": 1, **world.task}
    calibration = lmlang.steer(world.vec, **options)[0].input("calibration")
    tokens = torch.tensor([tokenizer.encode(f'fyfi "{" ".join(WORDS["eng"][:6])}". fygi')])
    with lmlang.steering(model, calibration, to="deu") as setting:
        output = model.generate(tokens, max_new_tokens=6)[0, tokens.shape[1] :]
    assert set(tokenizer.decode(output).split()) <= set(WORDS["deu"])
    assert setting["from_lang"] == "fra_Latn"
    other = reference_model(standin("llama"))
    with (
        pytest.raises(lmlang.LmlangError, match="shape differs"),
        lmlang.steering(other, calibration, to="de"),
    ):
        pass


def test_steer_takes_its_prompt_languages_from_a_given_calibration(study):
    task = {"task": "translate", "max_new_tokens": 2, "limit": 2}
    options = {"to": "zho", "layers": 1, **task}
    one, two = (lmlang.calibrate(study.vec, prompt_langs=k, **options) for k in ("fra", "fra,rus"))
    for made, langs in [
        (lmlang.steer(one, **task), {"fra_Latn"}),
        (lmlang.steer(two, **task), {"fra_Latn", "rus_Cyrl"}),
        (lmlang.steer(two, prompt_langs="rus", **task), {"rus_Cyrl"}),
    ]:
        table = made.table("generations")
        assert table["prompt_lang"] == table["from_lang"]
        assert set(table["prompt_lang"].to_pylist()) == langs
    with pytest.raises(lmlang.LmlangError, match="has no eng_Latn"):
        lmlang.steer(one, prompt_langs="eng", **task)


def test_long_sources_are_cut_only_on_request(study):
    options = SWEEP | {"task": "summarize", "prompt_langs": "eng", "to": "fra", "layers": 1}
    whole, cut = (
        lmlang.steer(study.vec, **options, max_source_tokens=most).table("generations")["source"]
        for most in (None, 10)
    )
    for long, short in zip(whole.to_pylist(), cut.to_pylist(), strict=True):
        assert long.startswith(short) and 10 <= len(short) < 100 < len(long)


def test_suites_with_other_prompts_or_vectors_are_not_compared(study):
    def scores(vec, cue):
        Path("mine.yaml").write_text(f"eng: {{translate: [Translate, {cue}]}}")
        options = SWEEP | {"prompts": "mine.yaml", "prompt_langs": "eng", "length": "dense"}
        return lmlang.score(lmlang.steer(vec, **options), metrics="chrf")

    dense, sparse = scores(study.vec, "A"), lmlang.langvec(study.saes[0])
    assert len(lmlang.deltas(dense, scores(sparse, "A")).table("deltas"))
    with pytest.raises(lmlang.LmlangError, match="differ in prompts"):
        lmlang.deltas(dense, scores(sparse, "B"))
    with pytest.raises(lmlang.LmlangError, match="differ in vectors' pooling"):
        lmlang.deltas(dense, scores(lmlang.langvec(study.saes[0], pooling="token"), "A"))
