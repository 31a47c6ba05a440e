"""Reading a user's own prompts and chats."""

import csv
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from lmlang.corpora import prompt_files
from lmlang.corpora.prompt_files import UserPrompt, read_prompt_file
from lmlang.errors import LmlangError

ROWS = [
    {
        "Prompt": 'Dis "oui",\npuis non.',
        "System": "Be brief.",
        "Reference": "Oui",
        "Language": "fr",
    },
    {"Prompt": "NA", "System": "", "Reference": "What?", "Language": ""},
]


def chat(*turns):
    return [{"role": role, "content": text} for role, text in turns]


def jsonl(tmp_path, *rows):
    path = tmp_path / "p.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def save(path, rows):
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, delimiter=";").writerows(cells)
    elif path.suffix == ".xlsx":
        book = Workbook()
        for row in cells:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=2))
    else:
        path.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    return path


@pytest.mark.parametrize("name", ["p.csv", "p.xlsx", "p.parquet", "p.json", "p.jsonl.gz"])
def test_every_format_gives_the_same_prompts(tmp_path, name):
    first, second = read_prompt_file(save(tmp_path / name, ROWS))
    assert first.turns == (("system", "Be brief."), ("user", 'Dis "oui",\npuis non.'))
    assert (first.reference, first.lang, first.is_chat) == ("Oui", "fra_Latn", False)
    assert (second.turns, second.reference, second.lang) == ((("user", "NA"),), "What?", None)


def test_a_text_file_has_a_prompt_on_each_line(tmp_path):
    path = tmp_path / "prompts"
    path.write_bytes("Ça va, toi ?\r\n \r\nWhy?".encode("cp1252"))
    assert read_prompt_file(path, "cp1252") == [
        UserPrompt((("user", "Ça va, toi ?"),), False, None, None, f"{path}, line 1"),
        UserPrompt((("user", "Why?"),), False, None, None, f"{path}, line 3"),
    ]


def test_a_chats_last_answer_is_its_reference_unless_it_has_one(tmp_path):
    turns = [("system", "s"), ("user", "a"), ("assistant", "b"), ("user", "c"), ("assistant", "d")]
    names = {"user": "human", "assistant": "gpt", "system": "system"}
    share_gpt = [{"from": names[role], "value": text} for role, text in turns]
    rows = [
        {"messages": chat(*turns), "prompt": "a"},
        {"conversations": share_gpt},
        {"messages": chat(*turns[1:]), "system": "s", "reference": "mine"},
        {"prompt": chat(*turns)},
    ]
    prompts = read_prompt_file(jsonl(tmp_path, *rows))
    assert {(prompt.turns, prompt.is_chat) for prompt in prompts} == {(tuple(turns[:-1]), True)}
    assert [prompt.reference for prompt in prompts] == ["d", "d", "mine", "d"]
    table = save(tmp_path / "p.csv", [{"conversations": json.dumps(share_gpt, indent=1)}])
    assert read_prompt_file(table)[0].turns == tuple(turns[:-1])


def test_an_instruction_keeps_its_input_and_other_columns_are_named(tmp_path, capsys):
    row = {"instruction": "Shorten it.", "input": "A long text", "output": "Text", "source": "x"}
    (prompt,) = read_prompt_file(save(tmp_path / "p.csv", [row]))
    assert (prompt.turns, prompt.reference) == ((("user", "Shorten it.\n\nA long text"),), "Text")
    assert "read: source" in " ".join(capsys.readouterr().err.split())


def test_answers_that_only_some_chats_have_are_set_aside(tmp_path, capsys):
    asked, answered = chat(("user", "a")), chat(("user", "a"), ("assistant", "b"))
    prompts = read_prompt_file(jsonl(tmp_path, {"messages": answered}, {"messages": asked}))
    assert [(p.turns, p.reference) for p in prompts] == [((("user", "a"),), None)] * 2
    assert "none is used as a reference" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "b"}, "no 'reference', which other rows have"),
        ({"prompt": " "}, "the prompt is empty"),
        ({"prompt": 7}, "not text"),
        ({"title": "b"}, "no 'prompt' or 'messages'"),
        ({"prompt": "b", "Prompt": "c"}, "two of"),
        ({"prompt": "b", "lang": "Frennch"}, "unknown language"),
        ({"prompt": "b" * 1_000_001}, "over 1,000,000 characters"),
        ({"messages": "hello"}, "not a chat"),
        ({"messages": chat(("user", "a")), "prompt": "b"}, "both a chat and a prompt"),
        ({"messages": chat(("system", "s"), ("user", "a")), "system": "t"}, "two system prompts"),
        ({"messages": chat(("system", "s"), ("assistant", "a"))}, "no turn of the user's"),
        ({"messages": chat(("user", "a"), ("tool", "b"), ("user", "c"))}, "a tool's turn"),
        ({"messages": chat(("user", "a"), ("assistant", ""), ("user", "c"))}, "has no text"),
        ({"messages": chat(("user", "a"), ("system", "s"))}, "after the chat's start"),
        ({"messages": chat(("user", "a"), *[("assistant", "b")] * 2)}, "two turns"),
        ({"messages": chat(("anna", "a"), ("user", "b"))}, "the role 'anna'"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, row, message):
    with pytest.raises(LmlangError, match=f"p.jsonl, line 2: .*{message}"):
        read_prompt_file(jsonl(tmp_path, {"prompt": "a", "reference": "r"}, row))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.txt", "\n\n", "has no prompts"),
        ("p.csv", "Why?\nHow?\n", "no header names a column 'prompt'; add one$"),
        ("p.docx", "a", "does not read"),
        ("p.txt", "a\nb\nc\nd\n", "line 3: over 2 prompts"),
        ("p.txt", "a" * 51, "over 50 bytes"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, monkeypatch, name, text, message):
    monkeypatch.setattr(prompt_files, "MAX_PROMPTS", 2)
    monkeypatch.setattr(prompt_files, "MAX_BYTES", 50)
    (tmp_path / name).write_text(text)
    with pytest.raises(LmlangError, match=message):
        read_prompt_file(tmp_path / name)


def test_a_missing_file_is_explained():
    with pytest.raises(LmlangError, match="there is no file"):
        read_prompt_file(Path("absent.txt"))
