"""`steer` and `calibrate` on the user's own prompts, and the controls that show harm."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from standins import blocks_of, reference_model
from transformers import AutoTokenizer

import lmlang
from lmlang.artifacts.corpus import shuffled_texts
from lmlang.engine.runner import execute, plan
from lmlang.steps.steer.steer import Steer

TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}[assistant]"
FIXED = {"layers": 1, "strength": 4, "max_new_tokens": 5}
TASK = FIXED | {"task": "translate", "limit": 2}
FRENCH = "Quelle est la capitale de l'Australie, et pourquoi a-t-elle été choisie ?"
RUSSIAN = "Объясни, пожалуйста, как работают механические часы."
ENGLISH = "What is the best way to learn a new language as an adult?"
TURKISH = "Bugün hava çok güzel, dışarıda yürüyüş yapmak için nereye gidebilirim?"
MIXED = [FRENCH, ENGLISH, RUSSIAN]


@pytest.fixture(scope="module")
def chatty(study, tmp_path_factory):
    folder = shutil.copytree(study.model, tmp_path_factory.mktemp("chatty") / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return lmlang.langvec(lmlang.cache_acts(study.text, model=folder, rows=4, lazy=True))


def saved(rows, name="prompts.jsonl"):
    rows = [{"prompt": row} if isinstance(row, str) else row for row in rows]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def table(made, *names, **equal_to):
    rows = made[0].table("generations", **equal_to).sort_by("row").to_pylist()
    return [tuple(row[name] for name in names) if names[1:] else row[names[0]] for row in rows]


def test_each_row_is_steered_towards_its_own_language(study):
    file = saved([*MIXED, {"prompt": ENGLISH, "lang": "Chinese"}])
    made = lmlang.steer(study.vec, prompt_file=file, to="auto", **FIXED)
    assert table(made, "prompt_lang", "from_lang", "steer_lang") == [
        ("fra_Latn", "eng_Latn", "fra_Latn"),
        ("eng_Latn", "rest", "eng_Latn"),
        ("rus_Cyrl", "eng_Latn", "rus_Cyrl"),
        ("eng_Latn", "eng_Latn", "zho_Hans"),
    ]
    for lang, to, source, output in table(made, "prompt_lang", "steer_lang", "source", "output"):
        alone = lmlang.steer(study.vec, prompt=source, prompt_langs=lang, to=to, **FIXED)
        assert table(alone, "output") == [output]
    assert lmlang.steer(study.vec, prompt_file=file, **FIXED)[0].id == made[0].id
    given = lmlang.steer(study.vec, prompt=MIXED, to="auto", **FIXED)
    assert table(given, "output") == table(made, "output")[:3]


def test_the_id_follows_the_prompts_and_not_their_file(study):
    def id_of(file):
        return lmlang.steer(study.vec, prompt_file=file, **FIXED)[0].id

    Path("lines.txt").write_text("\r\n".join(MIXED), encoding="utf-16")
    assert id_of("lines.txt") == id_of(saved(MIXED)) != id_of(saved(MIXED[:2]))


def test_a_language_without_a_vector_cannot_be_wanted_but_can_be_written_in(study):
    file = saved([FRENCH, TURKISH])
    with pytest.raises(lmlang.LmlangError, match=r"line 2: it seems to be in tur_Latn.*`lang`"):
        lmlang.steer(study.vec, prompt_file=file, **FIXED)
    made = lmlang.steer(study.vec, prompt_file=file, to="rus", layers=1, max_new_tokens=2)
    assert table(made, "prompt_lang", "from_lang") == [
        ("fra_Latn", "fra_Latn"),
        ("tur_Latn", "eng_Latn"),
    ]


def test_chats_and_system_prompts_reach_the_model_through_its_template(chatty):
    earlier = [{"role": "user", "content": "Salut"}, {"role": "assistant", "content": "Oui ?"}]
    rows = [
        {"messages": [*earlier, {"role": "user", "content": FRENCH}]},
        {"messages": [{"role": "system", "content": "Own."}, {"role": "user", "content": FRENCH}]},
    ]
    options = FIXED | {"system": "Be brief.", "controls": "unsteered"}
    made = lmlang.steer(chatty, prompt_file=saved(rows), **options)
    folder = chatty[0].facts["model"]
    model, tokenizer = reference_model(folder), AutoTokenizer.from_pretrained(folder)
    expected = []
    for text in ("Be brief.[user]Salut[assistant]Oui ?", "Own."):
        written = f"[system]{text}[user]{FRENCH}[assistant]"
        tokens = torch.tensor([tokenizer.encode(written, add_special_tokens=False)])
        output = model.generate(tokens, max_new_tokens=5, repetition_penalty=1.1)
        expected.append(tokenizer.decode(output[0, tokens.shape[1] :], skip_special_tokens=True))
    assert table(made, "output", condition="unsteered") == expected
    assert expected[0] != expected[1]


def test_a_files_references_are_scored_only_in_their_own_language(study):
    file = saved([{"prompt": ENGLISH, "reference": FRENCH, "lang": "fra"}] * 2)
    made = lmlang.steer(study.vec, prompt_file=file, **FIXED)
    assert table(made, "reference") == [FRENCH] * 2
    assert "chrf" in lmlang.score(made)[0].facts["metrics"]
    elsewhere = lmlang.steer(study.vec, prompt_file=file, to="fra,rus", **FIXED)
    assert set(table(elsewhere, "reference")) == {None}
    with pytest.raises(lmlang.LmlangError, match="needs references"):
        lmlang.score(elsewhere, metrics="chrf")


def test_a_mixed_file_goes_through_score_and_deltas(study):
    file = saved([f"{text} {number}" for text in MIXED for number in range(5)])
    made = lmlang.steer(study.vec, prompt_file=file, controls="unsteered,asked", max_new_tokens=3)
    scores = lmlang.score(made, metrics="langid,lpr")
    pooled = scores.table("pooled_scores", metric="langid", condition="steered").to_pylist()
    assert {row["steer_lang"]: row["n"] for row in pooled} == {
        None: 15, "eng_Latn": 5, "fra_Latn": 5, "rus_Cyrl": 5,
    }  # fmt: skip
    compared = lmlang.deltas(scores).table("condition_deltas", metric="langid")
    assert set(compared["baseline"].to_pylist()) == {"unsteered", "asked"}


def test_steer_calibrates_without_the_prompts_that_it_is_judged_on(study):
    options = {"layers": 1, "max_new_tokens": 2}
    first, second = (
        lmlang.steer(study.vec, prompt_file=saved(rows), **options)[0]
        for rows in ([FRENCH, RUSSIAN], [f"{RUSSIAN} Спасибо.", f"{FRENCH} Merci."])
    )
    assert first.id != second.id and first.inputs["calibration"] == second.inputs["calibration"]


def test_a_calibration_on_a_file_serves_other_files_once_that_one_is_gone(study):
    file = saved([FRENCH, {"prompt": ENGLISH, "lang": "fra"}, f"{FRENCH} Merci."])
    (calibration,) = lmlang.calibrate(study.vec, prompt_file=file, layers=1, max_new_tokens=2)
    chosen = calibration.table("calibration", chosen=True).to_pylist()
    assert [(row["matched"], row["prompts"]) for row in chosen] == [(False, 1), (True, 2)]
    Path(file).unlink()
    other = saved([{"prompt": ENGLISH, "lang": "fra"}, FRENCH], "other.jsonl")
    made = lmlang.steer(calibration, prompt_file=other, max_new_tokens=2)
    assert table(made, "method") == [row["method"] for row in chosen]
    with pytest.raises(lmlang.LmlangError, match="has no rus_Cyrl"):
        lmlang.steer(calibration, prompt_file=saved([RUSSIAN]), max_new_tokens=2)


def test_limit_samples_a_file(study):
    file = saved([f"{FRENCH} {number}" for number in range(20)])
    rows = [
        table(lmlang.steer(study.vec, prompt_file=file, limit=3, seed=seed, **FIXED), "row")
        for seed in (0, 1)
    ]
    assert len(rows[0]) == len(rows[1]) == 3 and rows[0] != rows[1]


def test_native_is_the_task_in_the_target_language(study):
    made = lmlang.steer(study.vec, prompt_langs="eng,fra", to="rus", controls="native", **TASK)
    itself = lmlang.steer(study.vec, prompt_langs="rus", to="rus", **TASK | {"strength": 0})
    for lang in ("eng", "fra"):
        native = table(made, "prompt", "output", condition="native", prompt_lang=lang)
        assert native == table(itself, "prompt", "output")


def test_wrong_is_a_third_languages_vector(study):
    vec = lmlang.langvec(study.acts, langs="eng,fra,rus")
    made = lmlang.steer(vec, to="fra", controls="wrong", **TASK)
    russian = table(lmlang.steer(vec, to="rus", **TASK), "output")
    assert table(made, "output", condition="wrong") == russian
    assert table(made, "output", condition="steered") != russian
    assert set(table(made, "steer_lang")) == {"fra_Latn"}
    with pytest.raises(lmlang.LmlangError, match="needs a third language"):
        lmlang.steer(lmlang.langvec(study.acts, langs="eng,fra"), controls="wrong", **TASK)


def test_asking_can_join_the_vector_and_can_be_in_english(study):
    options = FIXED | {"prompt": FRENCH, "prompt_langs": "fra", "to": "rus", "controls": "asked"}
    own, english = (lmlang.steer(study.vec, ask=True, ask_in=x, **options) for x in (None, "en"))
    assert table(own, "prompt") == [f"Réponds en russe.\n{FRENCH}"] * 2
    assert table(english, "prompt") == [f"Answer in Russian.\n{FRENCH}"] * 2
    assert len(set(table(english, "output"))) == 2


def test_the_loss_on_ordinary_text_is_that_of_plain_transformers(study):
    options = FIXED | {"layers": "0,2", "at_once": True, "strength": 2, "to": "fra"}
    (made,) = lmlang.steer(study.vec, prompt=ENGLISH, controls="unsteered", **options)
    (row,) = made.table("text_losses").to_pylist()

    model, tokenizer = reference_model(study.model), AutoTokenizer.from_pretrained(study.model)
    texts = next(shuffled_texts(study.text[0], "fra_Latn", "test", 0))["text"].to_pylist()[:12]

    @torch.no_grad()
    def loss():
        losses = []
        for text in texts:
            tokens = torch.tensor(tokenizer.encode(text[:160])[:32])
            special = len(tokenizer.encode(""))
            start = special + (len(tokens) - special) // 4
            logits = model(tokens[None]).logits[0, start - 1 : -1]
            losses += torch.nn.functional.cross_entropy(logits, tokens[start:], reduction="none")
        return float(sum(losses) / len(losses))

    before = loss()
    for layer in (0, 2):
        vector = 2 * lmlang.load(study.vec).vector("fra", layer)
        blocks_of(model)[layer].register_forward_hook(lambda *args, v=vector: args[2] + v)
    assert row["unsteered_loss"] == pytest.approx(before, abs=1e-4)
    assert row["loss_change"] == pytest.approx(loss() - before, abs=1e-4)
    assert row["low"] < row["loss_change"] < row["high"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt_file": "absent.txt"}, "there is no file absent.txt"),
        ({"prompt_file": "prompts.jsonl", "prompt": "a"}, "needs one of --prompt"),
        ({"prompt_file": "prompts.jsonl", "task": "translate"}, "either that or --prompt-file"),
        ({"prompt_file": "prompts.jsonl", "controls": "native"}, "cannot be reworded"),
        ({"prompt_file": "prompts.jsonl", "prompt_langs": "fra,zho"}, "has no"),
        ({"prompt_file": "prompts.jsonl", "from_": "eng"}, "eng_Latn to eng_Latn is zero"),
        ({"prompt": "a", "to": "auto,fra"}, "either auto or a list"),
        ({"prompt": "2 + 2", "to": "auto"}, "prompt 1: its language is unclear"),
        ({"prompt": "a", "refine": 3}, "leave out --strength"),
    ],
)
def test_options_that_do_not_fit_are_explained(study, options, message):
    saved(MIXED)
    with pytest.raises(lmlang.LmlangError, match=message):
        lmlang.steer(study.vec, **FIXED, **options)


def test_answers_in_another_language_are_not_taken_for_references(study):
    file = saved(
        [{"prompt": FRENCH, "reference": ENGLISH}, {"prompt": ENGLISH, "reference": ENGLISH}]
    )
    assert set(
        table(lmlang.steer(study.vec, prompt_file=file, to="fra", **FIXED), "reference")
    ) == {None}
    assert (
        table(lmlang.steer(study.vec, prompt_file=file, to="eng", **FIXED), "reference")
        == [ENGLISH] * 2
    )


def test_a_calibration_for_french_prompts_is_not_used_on_others(study):
    options = {"layers": 1, "max_new_tokens": 2}
    french, mixed = saved([FRENCH], "french.jsonl"), saved(MIXED)
    own = lmlang.calibrate(study.vec, prompt_file=french, system="Be brief.", **options)
    assert lmlang.steer(own, prompt_file=french, **options)[0].params["system"] == "Be brief."
    with pytest.raises(lmlang.LmlangError, match="has no eng_Latn"):
        lmlang.steer(own, prompt_file=mixed, **options)
    with pytest.raises(lmlang.LmlangError, match="only prompts in fra_Latn towards fra_Latn"):
        lmlang.steer(own, prompt_file=mixed, to="fra", **options)
    with pytest.raises(
        lmlang.LmlangError, match="in tur_Latn towards eng_Latn cannot be calibrated"
    ):
        lmlang.steer(study.vec, prompt_file=saved([TURKISH]), to="eng", **options)


def test_a_prompt_without_letters_takes_its_language_from_its_row(study):
    file = saved([{"prompt": "2+2?", "lang": "rus"}, {"prompt": FRENCH, "lang": "fra"}])
    made = lmlang.steer(study.vec, prompt_file=file, **FIXED)
    assert table(made, "prompt_lang") == table(made, "steer_lang") == ["rus_Cyrl", "fra_Latn"]
    made = lmlang.steer(study.vec, prompt_file=saved(["2+2?", RUSSIAN]), to="fra", **FIXED)
    assert table(made, "from_lang") == ["eng_Latn", "rus_Cyrl"]


def test_a_calibration_without_the_template_is_made_again_for_a_file(chatty):
    options = {"layers": 1, "max_new_tokens": 2}
    (plain,) = lmlang.calibrate(chatty, to="fra", limit=2, **options)
    (made,) = lmlang.steer(plain, prompt_file=saved([ENGLISH]), **options)
    assert not plain.measured["chat"]
    assert made.store.get(made.measured["calibration"]).measured["chat"]


def test_a_file_that_is_edited_after_the_plan_is_not_stored_under_the_old_id(study):
    step = Steer.build(FIXED | {"prompt_file": saved([f"{FRENCH} Vite !"])})
    jobs = plan(step, study.vec, study.store)
    saved([f"{FRENCH} Prends ton temps."])
    with pytest.raises(lmlang.LmlangError, match="has changed since it was planned"):
        execute(jobs, study.store)
