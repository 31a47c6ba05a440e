"""What `score` needs to know of where some generations came from."""

from collections.abc import Sequence

from lmlang.artifacts.facts import GenerationsFacts, LanguageFacts, SplitFacts
from lmlang.errors import LmlangError, listing
from lmlang.languages import base_code
from lmlang.metrics import known_languages
from lmlang.store import Artifact


def conditions_in(artifact: Artifact) -> list[str]:
    """The conditions of generations or scores. Older ones have them only in their table."""
    if (recorded := GenerationsFacts.of(artifact).conditions) is not None:
        return recorded
    return sorted(artifact.table(artifact.kind, ["condition"])["condition"].unique().to_pylist())


def languages_involved(generations: Artifact) -> set[str]:
    """The wanted languages and those of the prompts, in which an output may have stayed."""
    prompt_langs = generations.params.get("prompt_langs") or ()
    return {*LanguageFacts.of(generations).langs, *prompt_langs}


def corpus_to_learn(generations: Artifact, given: Artifact | None, always: bool) -> Artifact | None:
    """The corpus that the built-in judge learns from. Unless `always`, only where it needs one."""
    unknown = known_languages.unknown(LanguageFacts.of(generations).langs)
    involved = languages_involved(generations)
    has_varieties = any(base_code(lang) != lang for lang in involved)
    if not (always or has_varieties or known_languages.needs_examples(involved)):
        return None
    corpus = given or _own_corpus(generations)
    if corpus is None and unknown:
        raise LmlangError(
            f"the judge of language does not know {listing(unknown)}; give a corpus with text in "
            "it as an argument, give --langid a fastText model, or leave langid, lpr, wpr and "
            "lase out of --metrics"
        )
    if corpus is None and always:
        raise LmlangError("--langid train needs an input of kind corpus; give its id or name")
    if corpus:
        _require_train_text(corpus, unknown)
    return corpus


def _own_corpus(generations: Artifact) -> Artifact | None:
    """The task's corpus, or else the vectors'. A file of outputs has neither.

    Pulled vectors come without their corpus, though the store may have it all the same.
    """
    of_vectors = GenerationsFacts.of(generations).protocol.get("vectors' corpus")
    id_ = generations.inputs.get("corpus", of_vectors)
    store = generations.store
    langvec = (
        store.recall(generations.inputs["langvec"]) if "langvec" in generations.inputs else None
    )
    if not id_ or (langvec and langvec.step == "pull" and not store.knows(id_)):
        return None
    return store.get(id_)


def _require_train_text(corpus: Artifact, langs: Sequence[str]) -> None:
    present = SplitFacts.of(corpus).splits["train"]
    if missing := [lang for lang in langs if lang not in present]:
        raise LmlangError(
            f"the judge of language needs train text in {listing(missing)}, and {corpus.id} has "
            "none; give a corpus that does as an argument"
        )


def is_pulled(generations: Artifact) -> bool:
    """Whether the suite that steered came from `pull`."""
    facts, store = GenerationsFacts.of(generations), generations.store
    if facts.pulled is not None or not facts.sae:
        return bool(facts.pulled)
    # Vectors made by lmlang 0.1.0 do not say. The suite does, and so does its name: `train` named
    # a suite after its languages and its id.
    if store.knows(facts.sae):
        return store.get(facts.sae).step == "pull"
    langs = [lang.partition("_")[0] for lang in (facts.sae_langs or "").split("+")]
    name = "+".join(langs) if len(langs) <= 3 else f"multi{len(langs)}"
    return name == "unknown" or facts.suite != f"{name}-{facts.sae.removeprefix('sae-')[:6]}"


def documents(generations: Artifact) -> dict[int, str]:
    """The document of each source's row, where that is known."""
    if "source_docs" in generations.tables:
        table = generations.table("source_docs", ["row", "doc"])
    elif GenerationsFacts.of(generations).task == "translate" and "corpus" in generations.inputs:
        # Generations made by lmlang 0.1.0 have only the rows.
        where = {"lang": generations.params["source_lang"], "split": generations.params["split"]}
        table = generations.input("corpus").table("texts", ["row", "doc"], role="text", **where)
    else:
        return {}
    return dict(zip(table["row"].to_pylist(), table["doc"].to_pylist(), strict=True))
