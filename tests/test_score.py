import pytest
import sacrebleu
import sentencepiece

import lmlang
from lmlang.corpora.bundled import Sample
from lmlang.metrics.degeneration import is_degenerate
from lmlang.metrics.langid import LanguageIdentifier
from lmlang.metrics.rouge import RougeL
from lmlang.models.generate import Generation

SOURCE = "The ferry leaves the harbour at noon every day."


def sentences(lang):
    return Sample().read(lang)["text"].to_pylist()


@pytest.fixture(scope="module")
def planted(study):
    """Four French outputs: right, right but cut short, Russian, and empty. Russian ones: empty."""
    test = {"split": "test", "role": "text"}
    texts = {
        k: study.text[0].table("texts", lang=k, **test)["text"].to_pylist()
        for k in ("fra_Latn", "rus_Cyrl")
    }
    options = {"task": "translate", "to": "fra,rus", "layers": 0, "limit": 4}
    references = (
        lmlang.steer(study.vec, max_new_tokens=1, **options)
        .table("generations")["reference"]
        .to_pylist()
    )
    outputs = [references[0], references[1][:-12], texts["rus_Cyrl"][0], ""] + [" "] * 4
    with pytest.MonkeyPatch.context() as patch:
        results = list(enumerate(Generation([], output, False) for output in outputs))
        patch.setattr("lmlang.models.generate.generate", lambda *_: results)
        return lmlang.steer(study.vec, max_new_tokens=2, **options), outputs[:4], references[:4]


def values(scores, lang):
    rows = scores[0].table("scores", steer_lang=lang).to_pylist()
    return {(row["metric"], row["subset"]): (row["value"], row["n"]) for row in rows}


def test_scores_of_known_outputs(planted, tmp_path):
    generations, outputs, references = planted
    lines = iter(sentences("fra_Latn") + sentences("rus_Cyrl"))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines, model_prefix="pieces", vocab_size=400, minloglevel=2
    )
    scores = lmlang.score(generations, langid="train", spm=tmp_path / "pieces.model")
    french, russian = values(scores, "fra_Latn"), values(scores, "rus_Cyrl")
    assert french["langid", "all"] == (50, 4)
    assert french["degenerate", "all"] == (25, 4)
    assert french["langid_ceiling", "all"] == (100, 4)
    assert french["chrf", "all"] == (
        pytest.approx(sacrebleu.corpus_chrf(outputs, [references]).score),
        4,
    )
    passed = sacrebleu.corpus_chrf(outputs[:2], [references[:2]]).score
    assert french["chrf", "langid"] == (pytest.approx(passed), 2)
    pieces = sentencepiece.SentencePieceProcessor("pieces.model")
    cut = [
        [" ".join(pieces.encode(text, out_type=str)) for text in some]
        for some in (outputs, references)
    ]
    assert french["spbleu", "all"][0] == pytest.approx(
        sacrebleu.corpus_bleu(cut[0], [cut[1]], tokenize="none").score
    )
    assert (russian["langid_raw", "all"], russian["chrf", "langid"]) == ((0, 4), (None, 0))
    assert set(scores[0].table("scores")["low"].to_pylist()) == {None}  # four are too few


def test_scores_have_intervals_and_signatures(study):
    options = {"task": "translate", "to": "fra", "layers": 0, "limit": 12, "max_new_tokens": 30}
    (scores,) = lmlang.score(lmlang.steer(study.vec, **options), metrics="chrf")
    (chrf,) = scores.table("scores", metric="chrf").to_pylist()
    assert chrf["low"] < chrf["value"] < chrf["high"]
    assert "nc:6" in chrf["signature"]


def test_a_local_classifier_is_used_and_must_know_the_languages(planted, tmp_path):
    for name, langs in {
        "both": ["fra_Latn", "rus_Cyrl"],
        "no-russian": ["fra_Latn", "eng_Latn"],
    }.items():
        texts = {lang[:2]: sentences(lang) for lang in langs}  # two-letter labels, as in lid.176
        LanguageIdentifier.train(texts, 0)._model.save_model(str(tmp_path / name))
    scores = lmlang.score(planted[0], metrics="langid", langid=tmp_path / "both")
    assert values(scores, "fra_Latn")["langid", "all"] == (50, 4)
    with pytest.raises(lmlang.LmlangError, match="has no rus_Cyrl"):
        lmlang.score(planted[0], metrics="langid", langid=tmp_path / "no-russian")


def test_the_trained_classifier_is_accurate_and_reproducible():
    langs = Sample().outline().langs
    one, two = (
        LanguageIdentifier.train({k: sentences(k)[:240] for k in langs}, 0) for _ in range(2)
    )
    assert (one._model.get_output_matrix() == two._model.get_output_matrix()).all()
    for lang in langs:
        assert one.identify(sentences(lang)[240:]).count(lang) >= 76  # of 80


@pytest.mark.parametrize("lang", Sample().outline().langs)
def test_real_text_gets_full_rouge_against_itself_and_is_not_degenerate(lang):
    texts = sentences(lang)
    assert RougeL().statistics(texts[:20], texts[:20])[:, 0].tolist() == [1] * 20
    assert RougeL().statistics(texts[:20], texts[100:120])[:, 0].max() < 0.5
    assert not any(is_degenerate(text, SOURCE) for text in texts)


@pytest.mark.parametrize(
    "output",
    [
        "",
        " ...!? 12",
        "de la de la de la de la de la",
        "ааааааааааааа",
        "的的的的的的",
        SOURCE,
        f'"{SOURCE.upper()}"',
        "Il pleut beaucoup sur la ville ce matin et nous restons ici. " * 3,
    ],
)
def test_degenerate_outputs(output):
    assert is_degenerate(output, SOURCE)
