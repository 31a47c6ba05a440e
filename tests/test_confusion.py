"""The line and word pass rates, on outputs whose faults are known."""

import csv
from pathlib import Path

import openpyxl
import pytest
from planted import EN, FR, RU, fasttext_model, sentences

import lmlang
from lmlang.metrics.confusion import english_words, judged_lines
from lmlang.metrics.langid import LanguageIdentifier


def long_sentences(lang):
    return [text for text in sentences(lang) if len(text.split()) >= 9]


ENGLISH, FRENCH, RUSSIAN = (long_sentences(lang) for lang in (EN, FR, RU))
WITH_A_WORD = f"{RUSSIAN[1]} (window)"
OUTPUTS = [
    RUSSIAN[0],
    f"Here it is:\n\n{RUSSIAN[2]} Google, the",  # a short line, a name and a short word all pass
    f"{RUSSIAN[3]}\nQ: {ENGLISH[0]}",
    WITH_A_WORD,
    f"{WITH_A_WORD}\n\n{ENGLISH[1]}",
    "Not five - words , here",
    "",
]


def write(rows, name="outputs.csv"):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


def figures(scores, table="scores", **where):
    rows = scores.table(table, metric=["lpr", "wpr"], **where).to_pylist()
    return {row["metric"]: (row["value"], row["n"]) for row in rows}


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    texts = {"en": sentences(EN), "fr": sentences(FR), "ru": sentences(RU)}
    return fasttext_model(tmp_path_factory.mktemp("lid") / "lid.bin", texts)


@pytest.mark.parametrize("judge", ["auto", "fasttext"])
def test_the_rates_count_only_what_can_be_judged_and_list_the_faults(judge, classifier):
    file = write([{"output": output, "lang": "ru"} for output in OUTPUTS])
    langid = classifier if judge == "fasttext" else judge
    (scores,) = lmlang.score(file, task="prompt", metrics="lpr,wpr", langid=langid)
    assert figures(scores) == {"lpr": (80, 5), "wpr": (75, 4)}
    columns = ["row", "metric", "line_number", "detected_lang", "english_words", "line"]
    assert [tuple(row.values()) for row in scores.table("confusions", columns).to_pylist()] == [
        (3, "wpr", 1, RU, "window", WITH_A_WORD),
        (4, "lpr", 3, EN, None, ENGLISH[1]),
    ]
    (lpr,) = scores.table("scores", metric="lpr").to_pylist()
    assert (lpr["low"], lpr["high"]) == pytest.approx((37.55, 96.38), abs=0.01)  # Wilson's, 4 of 5


def test_a_top_label_counts_only_above_the_benchmarks_probability(classifier, monkeypatch):
    class Unsure:
        def get_labels(self):
            return ["__label__fr"]

        def predict(self, lines):
            shares = [[0.29 if line.startswith("unsure") else 0.31] for line in lines]
            return [["__label__fr"]] * len(lines), shares

    monkeypatch.setattr(LanguageIdentifier, "load", lambda path: LanguageIdentifier(Unsure()))
    Path("unsure.bin").write_text("unsure")
    file = write([{"output": f"{word} a b c d"} for word in ("sure", "unsure", "certain", "so")])
    (scores,) = lmlang.score(file, lang="fr", task="prompt", metrics="lpr", langid="unsure.bin")
    assert figures(scores) == {"lpr": (75, 4)}


@pytest.mark.parametrize(
    ("lang", "short", "long"),
    [
        ("zho_Hans", "图书馆开放时间", "我们明天早上一起去图书馆看书"),
        ("jpn_Jpan", "図書館の時間", "私は明日の朝に図書館へ行きます"),
        ("tha_Thai", "ห้องสมุด", "พรุ่งนี้เช้าเราจะไปอ่านหนังสือที่ห้องสมุดด้วยกัน"),
    ],
)
def test_words_are_found_in_text_without_spaces(lang, short, long):
    (line,) = judged_lines(f"{short}\r\n{long}（window）", lang)
    assert (line.number, english_words(line)) == (2, ["window"])


def test_wpr_is_null_in_the_latin_script():
    file = write([{"output": f"{text} window", "lang": "fr"} for text in FRENCH[:3]])
    (scores,) = lmlang.score(file, task="prompt", metrics="lpr,wpr")
    assert figures(scores) == {"lpr": (100, 3), "wpr": (None, 0)}
    assert len(scores.table("confusions")) == 0


def test_a_workbook_of_outputs_is_not_taken_for_completions():
    workbook = openpyxl.Workbook()
    for cells in (["output", "lang"], [FRENCH[0], "fr"]):
        workbook.active.append(cells)
    workbook.save("mine.xlsx")
    (scores,) = lmlang.score("mine.xlsx", task="prompt")
    assert figures(scores) == {"lpr": (100, 1)}


def test_a_broken_file_of_completions_is_refused_for_its_own_cause():
    Path("cut.csv").write_text("completion,task,source,language\nBonjour,monolingual\n")
    with pytest.raises(lmlang.LmlangError, match="line 2: 2 cells where the header has 4"):
        lmlang.score("cut.csv")


def test_the_benchmarks_completions_are_read_as_they_are_and_averaged_as_it_does(cli):
    answers = {
        ("monolingual", "okapi", "fr"): [FRENCH[0], *ENGLISH[:3]],
        ("monolingual", "dolly", "fr"): [FRENCH[1]],
        ("monolingual", "okapi", "ru"): [RUSSIAN[0], WITH_A_WORD],
        ("crosslingual", "okapi", "ru"): [ENGLISH[4]],
    }
    rows = [
        {"id": 0, "model": "m", "completion": text, "task": task, "source": data, "language": lang}
        for (task, data, lang), texts in answers.items()
        for text in texts
    ]
    (scores,) = lmlang.score(write(rows), metrics="lpr,wpr")
    assert figures(scores, condition="monolingual/okapi", steer_lang=FR)["lpr"] == (25, 4)
    assert len(set(scores.table("judgements")["row"].to_pylist())) == len(rows)
    found = lmlang.sql("confusion_benchmark").to_pylist()
    assert {(row["prompts"], row["metric"]): row["score"] for row in found} == {
        ("monolingual", "lpr"): ((25 + 100) / 2 + 100) / 2,
        ("monolingual", "wpr"): 50,
        ("crosslingual", "lpr"): 0,
        ("crosslingual", "wpr"): 100,  # no completion counts
    }
    shown = cli("show", scores.id).out
    assert "Language Confusion Benchmark" in shown
    assert "English: window" in shown
