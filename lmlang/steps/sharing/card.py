"""The model card of a pushed repository."""

import html
import re
from collections.abc import Iterable, Iterator

from huggingface_hub import ModelCardData

from lmlang.artifacts.facts import SaeFacts
from lmlang.languages import base_code
from lmlang.steps.sharing.record import origin_of, public_model_name
from lmlang.store import Artifact

# What Markdown would take for markup or a link. An underscore within a word is neither.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_SITES = {"resid": "the block's output", "mlp": "the MLP's neurons, before any gate"}
# The columns of `sae_stats` that the card shows, with the format of each.
_STATISTICS = {"l0": ".1f", "explained_variance": ".3f", "dead_share": ".3f", "tokens": ","}


def model_card(suites: dict[str, Artifact], repo: str) -> str:
    """The README.md for these suites, which are keyed by their folders in the repository."""
    all_facts = [SaeFacts.of(suite) for suite in suites.values()]
    models = dict.fromkeys(public_model_name(facts.ref) for facts in all_facts)
    example_id = f"{next(iter(suites))}layer_{all_facts[0].layers[0]}"
    model_option = " --model FOLDER" if any(facts.ref.local for facts in all_facts) else ""
    lines = [
        "---",
        _header(all_facts).to_yaml(),
        "---",
        f"# Sparse autoencoders for {escape(', '.join(models))}",
        "",
        "One SAE per layer, in sae-lens's format. Layer N is block N, counted from 0.",
        "",
        "## How to load",
        "",
        "```python",
        "from sae_lens import SAE",
        "",
        f'sae = SAE.from_pretrained("{repo}", "{example_id}")',
        "features = sae.encode(activations)  # raw activations at sae.cfg.metadata.hook_name",
        "```",
        "",
        "```sh",
        f"lmlang pull {repo}{model_option}",
        "```",
    ]
    for folder, suite in suites.items():
        lines += ["", *_description(suite), "", *_statistics_table(folder, suite)]
    return "\n".join(lines) + "\n"


def _header(all_facts: list[SaeFacts]) -> ModelCardData:
    """The metadata by which the Hub lists the repository. A field that is None is left out."""
    return ModelCardData(
        base_model=sorted({facts.model for facts in all_facts if not facts.ref.local}) or None,
        language=language_codes(lang for facts in all_facts for lang in facts.langs),
        library_name="saelens",
        tags=["sparse-autoencoder", "interpretability", "lmlang"],
    )


def language_codes(labels: Iterable[str]) -> list[str] | None:
    """The Hub's codes for these languages, or None if there are none."""
    return sorted({code[:3] for code in map(base_code, labels) if code}) or None


def _description(suite: Artifact) -> Iterator[str]:
    facts, origin = SaeFacts.of(suite), origin_of(suite)
    model = escape(public_model_name(facts.ref))
    pinned_by = "a folder with content hash" if facts.ref.local else "revision"
    data = ", ".join(origin.data) or "unknown"
    scaling = "each token is scaled to norm sqrt(d), and back" if facts.per_token else "none"
    yield f"## {escape(facts.suite)}"
    yield ""
    yield f"- Base model: {model}, {pinned_by} {escape(facts.revision)}"
    yield f"- Site: {_SITES[facts.site]}"
    yield f"- Languages: {escape(facts.sae_langs)}"
    yield f"- Data: {escape(data)}, in windows of {facts.context} tokens"
    for lang, count in suite.measured.get("tokens", {}).items():
        used, available = count["used"], count["available"]
        yield f"  - {escape(lang)}: trained on {used:,} tokens, from {available:,}"
    if width := suite.measured.get("width"):
        yield f"- Features: {width:,}"
    yield f"- Normalisation: {scaling}"
    if options := [escape(f"{name}={value}") for name, value in origin.training.items()]:
        yield f"- Training: {', '.join(options)}"


def _statistics_table(folder: str, suite: Artifact) -> Iterator[str]:
    yield "| SAE id | Layer | L0 | Explained variance | Dead share | Held-out tokens |"
    yield "|---|--:|--:|--:|--:|--:|"
    by_layer = {row["layer"]: row for row in suite.table("sae_stats").to_pylist()}
    for layer in SaeFacts.of(suite).layers:
        row = by_layer.get(layer, {})  # an SAE that lmlang did not train has no statistics
        cells = [
            "" if row.get(column) is None else format(row[column], spec)
            for column, spec in _STATISTICS.items()
        ]
        yield f"| `{folder}layer_{layer}` | {layer} | {' | '.join(cells)} |"


def escape(value: object) -> str:
    """Markdown that shows exactly this text, on one line."""
    line = html.escape(" ".join(str(value).split()), quote=False)
    return _MARKUP.sub(r"\\\g<0>", line)
