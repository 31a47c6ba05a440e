import unicodedata

import regex

import lmlang
from lmlang.corpora.bundled import Sample

SCRIPTS = {
    "Latn": "Latin",
    "Hans": "Han",
    "Arab": "Arabic",
    "Cyrl": "Cyrillic",
    "Deva": "Devanagari",
}


def test_the_sample_is_parallel_distinct_and_in_the_right_scripts():
    sample = Sample()
    langs = sample.outline().langs
    assert (len(langs), len(sample.articles)) == (8, 40)
    english = sample.read("eng_Latn")
    for lang in langs:
        table = sample.read(lang)
        texts = table["text"].to_pylist()
        assert table.drop(["text"]) == english.drop(["text"])
        assert len(set(texts)) == len(texts) >= 320
        for text in texts:
            assert unicodedata.is_normalized("NFC", text)
            own = regex.findall(rf"\p{{{SCRIPTS[lang[4:]]}}}", text)
            assert len(own) > 0.7 * sum(map(str.isalpha, text)), text


def test_the_holdout_is_the_same_whole_documents_in_every_language():
    lmlang.corpus("sample")
    lmlang.corpus("sample", langs="hin")
    splits = lmlang.sql("select list(distinct split) as splits from texts group by doc")
    assert sorted(splits["splits"].to_pylist()) == [["test"]] * 4 + [["train"]] * 36
