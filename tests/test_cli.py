import csv
import inspect
import io
import json
import os
import shlex
import subprocess
import sys

import click
import pyarrow as pa
import pytest
from rich.console import Console

import lmlang
from lmlang.api.steps import FUNCTIONS
from lmlang.cli.main import build_cli
from lmlang.cli.tables import print_table
from lmlang.engine import registry


def test_the_documented_pipes_run_in_a_shell(standin):
    script = f"""
    set -e -o pipefail
    lmlang() {{ {shlex.quote(sys.executable)} -m lmlang "$@"; }}
    M={shlex.quote(standin("qwen2"))}
    lmlang corpus sample --langs eng,zho | lmlang cache-acts --model $M --layers 1,3 --rows 20 |
      lmlang train --on eng --on zho --on eng+zho --expansion 4 --steps 20 --name my-saes |
      lmlang substitute --tokens 200
    lmlang corpus sample | lmlang cache-acts --model $M --rows 5 --lazy |
      lmlang langvec --name vec | lmlang select-layers |
      lmlang steer --task translate --to fra,rus --strength 1 --limit 2 --max-new-tokens 5 |
      lmlang score --metrics langid,chrf --langid train
    """
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line.split("-")[0] for line in done.stdout.splitlines()] == ["substitution"] * 3 + [
        "scores"
    ]
    assert "Warning" not in done.stderr
    rows = lmlang.sql("select model, layer, sae_langs, text_lang, ce_ratio from substitution")
    assert len(rows) == 3 * 2 * 2


def test_starting_up_imports_nothing_heavy():
    code = "import sys, lmlang.cli.main as m; m.build_cli(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"torch", "transformers", "pyarrow", "duckdb", "numpy", "matplotlib", "rich.console"}
    assert not heavy & set(loaded)


def test_finished_work_is_found_on_a_cpu_without_importing_torch(study):
    acts = ["cache-acts", "text", "--model", study.model, "--rows", "40"]
    command = [sys.executable, "-X", "importtime", "-m", "lmlang", "--store", study.store.path]
    done = subprocess.run([*command, *acts], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == study.acts[0].id
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_ls_imports_no_pandas(study):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "lmlang",
        "ls",
        "--store",
        study.store.path,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert study.text[0].id in done.stdout and "pandas" not in done.stderr


@pytest.mark.parametrize("command", registry.steps())
def test_help_has_every_option_and_an_example(cli, command):
    text = cli(command, "--help").out
    step = registry.steps()[command]
    assert step.example in text
    for key, field in step.model_fields.items():
        assert field.description
        assert key == step.positional or f"--{key.rstrip('_').replace('_', '-')}" in text


@pytest.fixture(scope="module")
def mismatches(study, standin):
    other = {"rows": 4, "lazy": True, "layers": "0,1"}
    lmlang.cache_acts(study.text, model=standin("llama", 1), name="other-model", **other)
    neurons = lmlang.cache_acts(study.text, model=study.model, site="mlp", name="neurons", **other)
    lmlang.langvec(neurons, name="neuron-vec")
    lmlang.train(study.acts, layers=2, steps=2, l0=4, name="layer2")
    lmlang.langvec(study.acts, langs="eng,fra,zho", name="three")
    lmlang.corpus("sample", langs="eng,deu", name="other-text", store=study.store)
    lmlang.steer(
        study.vec, prompt="a", to="fra", layers=0, strength=1, max_new_tokens=1, name="free"
    )
    return study.store


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("langvec other-model saes", "use inputs of one model"),
        ("lape neurons saes", "use inputs of one site"),
        ("langvec acts layer2 --layers 0-3", "has no layer 0, 1, 3; set --layers to some of 2"),
        ("substitute layer2 --layers 1", "has no layer 1"),
        ("steer vec --layers 9 --prompt hi", "has no layer 9"),
        ("cache-acts text --model MODEL --layers 3-5", "has no layer 4, 5; choose from 0 to 3"),
        ("cache-acts text --model MODEL --context 5000", "reads at most 1024 tokens"),
        ("cache-acts text --model ./nowhere", "no model folder"),
        ("cache-acts text --model someone/not-cached", "cannot get someone/not-cached"),
        ("cache-acts text --model MODEL --device cuda:7", "cannot use device"),
        ("cache-acts text --model MODEL --tokens 5 --rows 5", "not both"),
        ("cache-acts text --model MODEL --layers 5-2", "--layers: '5-2' is not a layer"),
        ("cache-acts text", "--model: cache-acts needs this option"),
        ("corpus sample --langs eng,Klingonn", "unknown language 'Klingonn'"),
        ("corpus sample --langs jpn", "has no jpn_Jpan"),
        ("train acts --on eng --on deu", "has no deu_Latn; choose from eng_Latn"),
        ("train acts --steps many", "--steps: input should be a valid integer"),
        ("train acts --lr nan", "--lr: input should be a finite number"),
        ("train acts --l0 999", "more than the 256 features"),
        ("train acts --stesp 3", "Did you mean"),
        ("train text", "train takes acts, not corpus-"),
        ("train acts --name a/b", "cannot be a name"),
        ("train actz", "did you mean 'acts'?"),
        ("train acts@7", "has no version '7'"),
        ("train", "stdin is empty"),
        ("select-layers three", "has 3 languages"),
        ("steer vec --layers 1 --to deu --prompt hi", "has no deu_Latn"),
        ("steer vec --layers 1 --to fra --to rus --prompt hi", "--to is given twice"),
        ("steer vec --layers 1", "one of --prompt"),
        ("steer vec --strength 1 --prompt hi", "needs --layers"),
        ("steer vec --layers 1 --prompt hi --max-new-tokens 2000", "reads at most 1024"),
        ("steer neuron-vec --layers 1 --prompt hi", "is for MLP neurons"),
        ("steer vec other-text --layers 1 --task translate --to fra", "has no fra_Latn"),
        ("substitute saes text other-text", "takes one corpus"),
        ("score free --metrics chrf", "needs references"),
        ("sql 'select nothing from scores'", "nothing"),
    ],
)
def test_a_mismatch_is_one_line_and_leaves_nothing(
    cli, study, mismatches, command, cause, monkeypatch
):
    def contents():
        return {path for path in mismatches.path.rglob("*") if path.parent.name != "locks"}

    before = contents()
    monkeypatch.setattr("lmlang.models.load.load_model", None)
    outcome = cli(*shlex.split(command.replace("MODEL", study.model)), "--store", mismatches.path)
    assert cause in outcome.error
    assert contents() == before


def test_inputs_come_in_any_order_from_arguments_and_stdin(cli, study):
    store, piped = ("--store", study.store.path), "".join(f"{sae.id}\r\n" for sae in study.saes)
    mixed = cli("langvec", "acts", "-", *store, stdin=piped)
    assert len(mixed.out.split()) == 2
    assert all(artifact.id in mixed.err for artifact in [*study.saes, *study.acts])
    assert cli(*store, "langvec", "saes", study.acts[0].id[:12]).out == mixed.out
    assert cli("langvec", *store, stdin=piped).out == mixed.out


def test_a_tie_between_ancestors_is_an_error(study):
    acts = lmlang.cache_acts(study.text, model=study.model, rows=5, layers=0)
    other = lmlang.train(acts, steps=2, l0=4)
    with pytest.raises(lmlang.LmlangError, match=r"could take its acts from acts-\w+ or acts-"):
        lmlang.langvec(study.saes, other)


def test_debug_shows_the_traceback(cli):
    with pytest.raises(lmlang.LmlangError):
        cli("train", "nothing", "--debug")


def test_the_commands_that_show_prints_make_the_same_ids_elsewhere(cli, study):
    vec = lmlang.langvec(study.per_token, pooling="token")
    prompts = ["it's \"odd\", isn't it", "--dashes"]
    options = {"from_": "rest", "layers": "1,2", "strength": [-1, 2.5], "max_new_tokens": 2}
    (made,) = lmlang.steer(vec, prompt=prompts, **options)
    shown = cli("show", made.id, "--store", study.store.path).out
    commands = [shlex.split(line)[1:] for line in shown.splitlines() if line.startswith("lmlang ")]
    assert [cli(*command).out for command in commands][-1] == f"{made.id}\n"


def test_text_stays_text_in_every_format(cli):
    query = "select '[red]a' || chr(27) || '[2J' as t, '=1+1' as f, -2 as n, "
    query += "'nan'::double as x, sum(3) as s"
    assert "[red]a\\x1b[2J" in cli("sql", query).out
    assert json.loads(cli("sql", query, "--format", "json").out) == [
        {"t": "[red]a\x1b[2J", "f": "=1+1", "n": -2, "x": None, "s": 3}
    ]
    rows = list(csv.reader(io.StringIO(cli("sql", query, "--format", "csv").out)))
    assert rows[1][1:3] == ["'=1+1", "-2"]


def test_output_is_utf8_in_any_locale():
    command = [sys.executable, "-m", "lmlang", "sql", "select chr(20070) as t", "--format", "csv"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output(command, env=environment).decode().split() == ["t", "书"]


def test_ls_and_show_speak_json(cli, study):
    store = ("--store", study.store.path, "--format", "json")
    listed = {row["id"]: row for row in json.loads(cli("ls", "sae", *store).out)}
    assert (listed[study.saes[0].id]["name"], listed[study.saes[0].id]["version"]) == ("saes", 1)
    assert json.loads(cli("show", "saes", *store).out)[1]["params"]["on"] == ["zho_Hans"]


@pytest.mark.parametrize(("width", "lines"), [(200, 3), (60, 8)])
def test_a_table_too_wide_for_the_terminal_becomes_records(width, lines):
    console = Console(file=io.StringIO(), width=width)
    row = {f"{lang}_Latn": 1 for lang in ("eng", "fra", "deu", "spa", "ita", "por")}
    print_table(pa.Table.from_pylist([row | {"name": "a-long-name-that-is-to-be-copied"}]), console)
    text = console.file.getvalue()
    assert len(text.splitlines()) == lines
    assert all(word in text for word in [*row, "a-long-name-that-is-to-be-copied"])


def passed_to_python(cli, monkeypatch, command, *words):
    """The keywords with which the shell calls a step's Python function."""
    calls = []

    def record(*_, store, name, **params):
        calls.append(params)
        raise lmlang.LmlangError("recorded")

    monkeypatch.setitem(FUNCTIONS, command.replace("-", "_"), record)
    assert "recorded" in cli(command, "input", *words).error
    return calls[0]


@pytest.mark.parametrize("command", registry.steps())
def test_the_shell_passes_python_just_the_options_that_were_given(cli, monkeypatch, command):
    """A step may treat an option that was left out differently from one set to its default."""
    step = registry.steps()[command]
    monkeypatch.setattr(step, "build", lambda _: None)
    assert passed_to_python(cli, monkeypatch, command) == {}
    options = [p for p in build_cli().commands[command].params if p.name in step.model_fields]
    assert {option.name for option in options} == set(step.model_fields) - {step.positional}
    for option in options:
        if option.is_flag:
            spellings = [(option.opts, True)] + [([off], False) for off in option.secondary_opts]
        else:
            value = getattr(option.type, "choices", ["x"])[-1]
            spellings = [
                ([*option.opts, value], (value,) if option.name in step.repeatable else value)
            ]
        for words, value in spellings:
            assert passed_to_python(cli, monkeypatch, command, *words) == {option.name: value}


@pytest.mark.parametrize("name", sorted(set(build_cli().commands) - {*registry.steps(), "recipe"}))
def test_the_other_commands_options_have_pythons_defaults(name):
    command, keywords = (
        build_cli().commands[name],
        inspect.signature(getattr(lmlang, name)).parameters,
    )
    words = [
        "x" for param in command.params if isinstance(param, click.Argument) and param.required
    ]
    unset = command.make_context(name, words).params
    options = {p.name for p in command.params if isinstance(p, click.Option) and p.name in unset}
    for option in options - {"format_"}:  # Python returns the table itself
        assert unset[option] == keywords[option].default
    assert "store" in keywords
