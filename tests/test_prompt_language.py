"""Finding the language that a prompt is written in."""

import pytest

import lmlang
from lmlang.artifacts.judging import written_in

ENGLISH = "The committee will publish its report on the state of the railways early next year."
CODE = "```python\n# print the name of every file that is in the folder\nprint(names)\n```"


@pytest.mark.parametrize(
    ("prompt", "lang"),
    [
        ("Hi", "eng_Latn"),
        ("Merci !", "fra_Latn"),
        ("Who is Gabriel García Márquez?", "eng_Latn"),
        ("What does 你好 mean?", "eng_Latn"),
        (f'Que veut dire "{ENGLISH}" ?', "fra_Latn"),
        (f"Résume ce texte : {ENGLISH}", "fra_Latn"),
        (f"{CODE}\nPourquoi ça échoue ?", "fra_Latn"),
        (f'"{ENGLISH}"', "eng_Latn"),
        ("Thủ đô của nước Pháp là gì?", "vie_Latn"),
        (f"Fasse diesen Text zusammen:\n{ENGLISH}", "deu_Latn"),
        ("请解释一下这个 machine learning algorithm", "zho_Hans"),
        ("Pythonとは何ですか？", "jpn_Jpan"),
        ("2 + 2 = ?", "und"),
        ("", "und"),
    ],
)
def test_a_prompt_is_in_the_language_of_the_users_own_words(prompt, lang):
    assert written_in([prompt], ["eng_Latn", "fra_Latn"]) == [lang]


def test_a_prompt_that_fits_two_languages_gets_the_expected_label():
    prompt = "Saya suka makan nasi."
    for lang in ("ind_Latn", "zsm_Latn", "ind_Latn_ID"):
        assert written_in([prompt], ["eng_Latn", lang]) == [lang]


def test_a_language_of_the_users_own_is_learnt_from_the_corpus(tmp_path):
    words = ["zuqo", "xabiq", "qoxu", "wuzza", "kixqa", "juqqo", "oxxiz"]
    invented = [f"{a} {b} {c}" for a in words for b in words for c in words]
    folder = tmp_path / "text"
    folder.mkdir()
    (folder / "x-mine.txt").write_text("\n".join(invented))
    (folder / "eng.txt").write_text("\n".join(f"{n}. {ENGLISH}" for n in range(50)))
    langs, prompts = ["eng_Latn", "x-mine"], ["qoxu zuqo oxxiz wuzza?", "Where is the station?"]
    (corpus,) = lmlang.corpus(str(folder))
    assert written_in(prompts, langs, corpus) == ["x-mine", "eng_Latn"]
    with pytest.raises(lmlang.LmlangError, match="x-mine cannot be recognised"):
        written_in(prompts, langs)
