"""The model card of a pushed repository."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from lmlang.sharing.export import shared_model_name
from lmlang.sharing.record import origin_of
from lmlang.store import Artifact


def model_card(suites: dict[str, Artifact], repo: str) -> str:
    facts = [suite.facts for suite in suites.values()]
    local = any(Path(known["model"]).is_absolute() for known in facts)
    header = {
        "library_name": "saelens",
        "tags": ["sparse-autoencoder", "interpretability", "lmlang"],
        "language": sorted({lang[:3] for known in facts for lang in known["langs"]}),
        "base_model": sorted({f["model"] for f in facts if not Path(f["model"]).is_absolute()}),
    }
    prefix, first = next(iter(suites.items()))
    models = dict.fromkeys(map(shared_model_name, suites.values()))
    lines = [
        "---",
        yaml.safe_dump({key: value for key, value in header.items() if value}).strip(),
        "---",
        f"# Sparse autoencoders for {', '.join(models)}",
        "",
        "One SAE per layer, in sae-lens's format. Layer N is block N, counted from 0.",
        "",
        "## How to load",
        "",
        "```python",
        "from sae_lens import SAE",
        "",
        f'sae = SAE.from_pretrained("{repo}", "{prefix}layer_{first.facts["layers"][0]}")',
        "features = sae.encode(activations)  # raw activations at sae.cfg.metadata.hook_name",
        "```",
        "",
        "```sh",
        f"lmlang pull {repo}{' --model FOLDER' if local else ''}",
        "```",
    ]
    for prefix, suite in suites.items():
        lines += _section(prefix, suite)
    return "\n".join(lines) + "\n"


def _section(prefix: str, suite: Artifact) -> Iterator[str]:
    facts, origin = suite.facts, origin_of(suite)
    local = Path(facts["model"]).is_absolute()
    pinned = "a folder with content hash" if local else "revision"
    site = (
        "the block's output" if facts["site"] == "resid" else "the MLP's neurons, before any gate"
    )
    scaling = "each token is scaled to norm sqrt(d), and back" if facts["per_token"] else "none"
    yield from ("", f"## {facts['suite']}", "")
    yield f"- Base model: `{shared_model_name(suite)}`, {pinned} `{facts['revision']}`"
    yield f"- Site: {site}"
    yield f"- Languages: {facts['sae_langs']}"
    yield f"- Data: {', '.join(origin.data) or 'unknown'}, in windows of {facts['context']} tokens"
    for lang, count in suite.measured.get("tokens", {}).items():
        yield f"  - {lang}: trained on {count['used']:,} tokens, from {count['available']:,}"
    if width := suite.measured.get("width"):
        yield f"- Features: {width:,}"
    yield f"- Normalisation: {scaling}"
    if origin.training:
        yield f"- Training: {', '.join(f'`{k}={v}`' for k, v in origin.training.items())}"
    yield ""
    yield "| SAE id | Layer | L0 | Explained variance | Dead share | Held-out tokens |"
    yield "|---|--:|--:|--:|--:|--:|"
    stats = {row["layer"]: row for row in suite.table("sae_stats").to_pylist()}
    formats = {"l0": ".1f", "explained_variance": ".3f", "dead_share": ".3f", "tokens": ","}
    for layer in facts["layers"]:
        row = stats.get(layer, {})
        cells = ["" if row.get(k) is None else format(row[k], spec) for k, spec in formats.items()]
        yield f"| `{prefix}layer_{layer}` | {layer} | {' | '.join(cells)} |"
