"""Local files, as people save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmlang
from lmlang.corpora.formats import records
from lmlang.corpora.source import Reading
from lmlang.errors import LmlangError
from lmlang.steps.corpus import Corpus

ENG, DEU = "eng_Latn", "deu_Latn"
PAIRS = [('"Go," she said', "„Geh“, sagte sie"), ("NA", "null"), ("a\u2028b", "ä; ö"), ("x", "y")]
EXPECTED = {(lang, n): pair[i] for n, pair in enumerate(PAIRS) for i, lang in enumerate((ENG, DEU))}


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def made(*sources, **options):
    (corpus,) = lmlang.corpus(*sources, **options)
    return corpus.facts, corpus.table("texts").to_pylist()


def texts(rows):
    return {(row["lang"], row["row"]): row["text"] for row in rows}


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def numbered(tag, count):
    return "".join(f"{tag} {n}\n" for n in range(count))


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist([{"en": e, "de": d} for e, d in PAIRS]), file)
    return file.getvalue()


WIDE = [("en", "de"), *PAIRS]
LONG = [("en", n, e) for n, (e, _) in enumerate(PAIRS)]
LONG += [("German", n, d) for n, (_, d) in enumerate(PAIRS)][::-1]
TABLES = {
    "clean.csv": table(WIDE),
    "bom.csv": table(WIDE).encode("utf-8-sig"),
    "semicolons.csv": table([(" English", "GERMAN "), *PAIRS], delimiter=";"),
    "title.csv": table([("Our sentences", ""), (), *WIDE[:2], ("", ""), (), *WIDE[2:]]),
    "spreadsheet.tsv": table(WIDE, delimiter="\t").encode("utf-16"),
    "literal.tsv": "".join("\t".join(row) + "\n" for row in WIDE),
    "long.csv": table([("Language", "ID", "Text"), *LONG]),
    "nested.jsonl": jsonl({"translation": {"en": e, "de": d}} for e, d in PAIRS),
    "prefixed.jsonl": jsonl({"src": "x", "text_en": e, "sentence_deu_Latn": d} for e, d in PAIRS),
    "table.parquet": parquet(),
    "table.csv.gz": gzip.compress(table(WIDE).encode()),
    "table.csv.bz2": bz2.compress(table(WIDE).encode()),
    "table.csv.xz": lzma.compress(table(WIDE).encode()),
    "table.csv.zst": pa.compress(table(WIDE).encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", TABLES)
def test_every_form_of_a_table_gives_the_same_corpus(name):
    write({name: TABLES[name]})
    facts, rows = made(name)
    assert facts["parallel"]
    assert texts(rows) == EXPECTED


CHARACTERS = st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff")
SENTENCE = st.text(CHARACTERS | st.sampled_from('",;\t\u2028\x85'), max_size=8).map("<{}>".format)
ENCODING = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
ENDING = st.sampled_from(["\n", "\r\n", "\r"])


def read(content, format_):
    return [record for _, record in records(io.BytesIO(content), "file", format_, Reading())]


@given(st.lists(SENTENCE | st.just(""), min_size=1), ENCODING, ENDING)
def test_lines_survive(lines, encoding, ending):
    content = "".join(line + ending for line in lines).encode(encoding)
    assert [record["text"].strip() for record in read(content, "text")] == lines


@given(st.lists(st.tuples(SENTENCE, SENTENCE)), ENCODING, ENDING, st.sampled_from(",;|"))
def test_cells_survive(pairs, encoding, ending, delimiter):
    content = table([("en", "de"), *pairs], delimiter=delimiter, lineterminator=ending)
    assert [(r["en"], r["de"]) for r in read(content.encode(encoding), "csv")] == pairs


@given(st.binary(max_size=40), st.sampled_from(["text", "jsonl", "csv", "tsv", "parquet"]))
def test_any_bytes_are_read_or_refused_in_one_line(content, format_):
    try:
        read(content, format_)
    except LmlangError as error:
        assert "file" in str(error)


def test_a_leading_quote_in_a_tsv_swallows_nothing():
    write({"a.tsv": 'en\tde\na\t"open\nb\tmiddle\nc\tclose"\n'})
    assert [r["text"] for r in made("a.tsv", langs="de")[1]] == ['"open', "middle", 'close"']


@pytest.mark.parametrize("spreadsheet", [False, True])
def test_a_tsv_is_judged_from_its_first_quote_however_late(spreadsheet):
    rows = [("en", "de"), *[("a", "b")] * 3000, ("x", '"Go," she said'), ("y", '"Yes"')]
    plain = "".join("\t".join(row) + "\n" for row in rows)
    content = table(rows, delimiter="\t") if spreadsheet else plain
    assert [tuple(record.values()) for record in read(content.encode(), "tsv")] == rows[1:]


def test_ids_pair_rows_even_as_a_data_frame_writes_them():
    write({"d/en.csv": "id,text\n1,e1\n2,e2\n", "d/de.csv": "id,text\n2.0,d2\n1.0,d1\n"})
    assert texts(made("d")[1]) == {(ENG, 0): "e1", (ENG, 1): "e2", (DEU, 0): "d1", (DEU, 1): "d2"}


def test_text_is_not_held_in_memory():
    write({"en.txt": "".join(f"{n} {'word ' * 10_000}\n" for n in range(600))})
    step = Corpus.build({"sources": "en.txt", "limit": 5})
    made("sample")  # the imports
    tracemalloc.start()
    step.describe("", {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("en.txt").stat().st_size / 2
    assert all(row["text"].startswith(f"{row['row']} ") for row in made("en.txt", limit=5)[1])


def test_a_file_that_changes_under_a_command_is_refused():
    write({"en.txt": "a\nb\n"})
    step = Corpus.build({"sources": "en.txt"})
    step.identity()
    write({"en.txt": "c\nd\n"})
    with pytest.raises(LmlangError, match="changed"):
        step.describe("", {})


def test_blank_lines_never_shift_the_alignment():
    write({"d/en.txt": "e0\n\ne2\ne3\n\n\n", "d/de.txt": "d0\r\nd1\r\nd2\r\n\r\n", "d/README": "x"})
    facts, rows = made("d")
    assert facts["parallel"]
    assert len(rows) == 6
    assert all(row["text"][1] == str(row["row"]) for row in rows)
    assert texts(made("eng=d/en.txt", "German=d/de.txt")[1]) == texts(rows)
    assert not made("d", parallel="no")[0]["parallel"]


def test_empty_cells_keep_a_table_parallel_and_an_empty_column_is_reported(cli):
    write({"long.csv": "id,lang,text\n1,en,\n2,en,b\n2,de,B\n1,de,A\n", "wide.csv": "en,de\na,\n"})
    facts, rows = made("long.csv")
    assert facts["parallel"]
    assert texts(rows) == {(ENG, 1): "b", (DEU, 0): "A", (DEU, 1): "B"}
    assert f"having no text: {DEU}" in cli("corpus", "wide.csv").err


def test_unequal_files_are_not_parallel():
    write({"d/news.en": numbered("e", 5), "d/news.de": numbered("d", 4)})
    assert not made("d")[0]["parallel"]
    with pytest.raises(LmlangError, match=r"news\.en has 5 rows"):
        made("d", parallel="yes")


def test_own_splits_and_documents():
    for split in ("dev", "devtest"):
        write({f"d/{split}/{lang}.{split}": numbered(split, 2) for lang in (ENG, DEU)})
        write({f"d/metadata_{split}.tsv": f"URL\ttopic\n{split}-a\tx\n{split}-b\tx\n"})
    facts, rows = made("d")
    assert facts["splits"] == {"train": [DEU, ENG], "test": [DEU, ENG]}
    assert {r["doc"] for r in rows if r["split"] == "test"} == {"devtest-a", "devtest-b"}


def test_the_holdout_is_whole_documents_whatever_the_languages_and_limit():
    write({"d/en.txt": numbered("e", 60), "d/de.txt": "\n" * 30 + numbered("d", 30)})
    write({"d/DOCUMENT_IDS.tsv": "".join(f"doc{n // 3}\n" for n in range(60))})

    def places(**options):
        return {(row["doc"], row["split"]) for row in made("d", holdout=0.3, **options)[1]}

    whole = places()
    assert len(whole) == 20
    assert places(langs="de") < whole
    assert places(langs="en", limit=12) < whole
    assert places(seed=1) != whole


def test_articles_with_summaries_in_other_languages():
    summaries = {"de": "D", "id": "I"}
    articles = ({"id": f"a{n}", "text": f"T{n}", "summaries": summaries} for n in range(9))
    write({"d/headlines.jsonl": jsonl(articles)})
    facts, rows = made("d", limit=4)
    assert (facts["langs"], facts["summary_langs"]) == ([ENG], [DEU, "ind_Latn"])
    assert facts["splits"] == {"train": [ENG], "test": [ENG]}
    assert len(rows) == 12
    assert len({(row["doc"], row["row"], row["split"]) for row in rows}) == 4
    assert made("d", langs="de")[0]["summary_langs"] == [DEU]
    assert made("fra=d/headlines.jsonl")[0]["langs"] == ["fra_Latn"]


def test_a_limit_keeps_summaries_where_both_splits_number_from_zero():
    for split, count in (("train", 30), ("test", 10)):
        rows = ({"id": n, "text": f"{split} {n}", "summary": f"on {n}"} for n in range(count))
        write({f"d/en.{split}.jsonl": jsonl(rows)})
    _, rows = made("d", limit=20)
    assert sorted(row["role"] for row in rows) == ["summary"] * 20 + ["text"] * 20


def test_several_sources_share_a_limit_and_keep_rows_apart():
    write({f"d/{lang}.{part}.txt": numbered(part, 20) for lang in ("en", "de") for part in "ab"})
    facts, rows = made("sample", "d", langs="en", limit=61)
    assert len({row["row"] for row in rows if row["role"] == "text"}) == 61
    assert made("d")[0]["parallel"]
    assert len(texts(made("d")[1])) == 80
    assert facts["langs"] == [ENG]
    facts, rows = made("d", "eng=d/en.a.txt", limit=10)
    assert not facts["parallel"]
    assert len(texts(rows)) == 20


def test_the_id_follows_content_and_not_place():
    write({"a/en.txt": "x\ny\n", "b/en.txt": "x\ny\n"})
    first = lmlang.corpus("a")[0].id
    assert lmlang.corpus("b")[0].id == first
    write({"b/DOCUMENT_IDS.tsv": "1\n2\n"})
    assert lmlang.corpus("b")[0].id != first


def test_options_settle_what_a_file_cannot():
    write({"de.tsv": 'Satz\tn\n"Grüße, du"\t1\n'.encode("cp1252")})
    options = {"encoding": "cp1252", "text_column": "satz"}
    assert made("de.tsv", quoting="csv", **options)[1][0]["text"] == "Grüße, du"
    assert made("de.tsv", quoting="none", **options)[1][0]["text"] == '"Grüße, du"'


REFUSED = [
    ("notes.txt", "x\n", "notes.txt names no language"),
    ("fr.data1", "x", "cannot tell what"),
    ("fr.txt", "", "has no text"),
    ("fr.txt", "a\nété\n".encode("cp1252"), "fr.txt, line 2: not utf-8"),
    ("fr.txt", "a\nb\rc\n", "line 2: a lone carriage return"),
    ("fr.txt.gz", gzip.compress(b"abc\n" * 99)[:-9], "check that it is complete"),
    ("fr.txt.zst", pa.compress(b"abc\n" * 99, "zstd", asbytes=True)[:-3], "is complete"),
    ("a.csv", 'en,de\na,b\n"c,d\ne,f\n', "a.csv, line 3"),
    ("a.csv", "en,de\na,b,c\n", "line 2: 3 cells"),
    ("a.csv", "yes,ja\nno,nein\nen,de\n", "no header"),
    ("a.csv", "en,English\na,b\n", "are both eng_Latn"),
    ("a.csv", "No,en\n1,a\n", "only numbers"),
    ("a.csv", "id,en\nsaya suka teh,I like tea\n", "Indonesian"),
    ("a.csv", "lang,text\nen,a\n,b\n", "line 3: the text has no language"),
    ("a.csv", "lang,text\nxx1,a\n", "line 2: unknown language"),
    ("a.tsv", 'en\tde\n"a, b"\tc\n', "line 2: the quotes"),
    ("fr.jsonl", '{"text": "a"}\n{"text":\n', "fr.jsonl, line 2"),
    ("fr.jsonl", '{"text": 5}\n', "not text"),
    ("fr.jsonl", '{"body": "a"}\n', "--text-column, one of body"),
    ("DOCUMENT_IDS.tsv", "a\nb\nc\n", "make them agree"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED)
def test_what_cannot_be_placed_or_read_is_refused(cli, name, content, message):
    write({"d/it.txt": "a\nb\n", f"d/{name}": content})
    assert message in cli("corpus", "d").error


def test_wrong_arguments(cli, monkeypatch):
    write({"d/en.txt": "a" * 20})
    assert "did you mean 'flores200'" in cli("corpus", "flores").error
    assert "check the path" in cli("corpus", "eng=d/missing").error
    assert "has no fra_Latn" in cli("corpus", "d", "--langs", "fra").error
    assert "unknown encoding" in cli("corpus", "d", "--encoding", "nope").error
    monkeypatch.setattr("lmlang.corpora.decoding.MAX_LINE", 10)
    assert "line 1: over 10 characters" in cli("corpus", "d").error


def test_the_id_needs_no_heavy_import():
    write({"en.txt": "a\n"})
    code = (
        "import sys; from lmlang.steps.corpus.corpus import Corpus;"
        "Corpus.build({'sources': ['en.txt', 'sample', 'flores200']}).identity();"
        "assert not {'torch', 'datasets', 'pyarrow', 'numpy', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
