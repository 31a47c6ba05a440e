"""The L0 and explained variance that a suite came with, and cautions where it is far from them."""

from collections.abc import Sequence

from lmlang.artifacts.facts import ActsFacts, SaeFacts
from lmlang.engine.views import Row
from lmlang.errors import listing
from lmlang.store import Artifact
from lmlang.store.tables import INT, REAL, SUITE_LABELS, Table

SAE_PROMISES = Table(
    "sae_promises",
    row="layer",
    columns={**SUITE_LABELS, "layer": INT, "l0": REAL, "explained_variance": REAL},
    notes={"l0": "Like explained_variance, what the suite's training or publisher gave, if any"},
)

# Rules of thumb. Other text moves both figures somewhat, and a misread SAE moves them far.
_L0_FACTOR = 1.5  # up or down
_VARIANCE_DROP = 0.2
_LEAST_VARIANCE = 0.5  # where none is promised


def promise_of(suite: Artifact, layer: int, k: int | None) -> Row:
    """What was measured after training, or else what the publisher states, or else a TopK's k."""
    after_training = suite.table("sae_stats", layer=layer).to_pylist()
    published = suite.measured.get("published", {}).get(str(layer), {})
    stated = after_training[0] if after_training else published
    return {
        "layer": layer,
        "l0": stated.get("l0", k),
        "explained_variance": stated.get("explained_variance"),
    }


def cautions(
    measured: Sequence[Row], promised: Sequence[Row], suite: Artifact, acts: Artifact
) -> list[str]:
    """One caution for all the layers that are far from their promise, with the likely cause."""
    pairs = zip(measured, promised, strict=True)
    far = {found["layer"]: gaps for found, promise in pairs if (gaps := _gaps(found, promise))}
    if not far:
        return []
    first, *others = far
    caution = f"At layer {first}, {' and '.join(far[first])}: {_likely_cause(suite, acts)}."
    return [f"{caution} Other layers that are far off: {listing(others)}." if others else caution]


def _gaps(found: Row, promise: Row) -> list[str]:
    gaps = []
    if promise["l0"] and not 1 / _L0_FACTOR <= found["l0"] / promise["l0"] <= _L0_FACTOR:
        gaps.append(f"L0 is {found['l0']:,.1f} (promised: {promise['l0']:,.1f})")
    explained, expected = found["explained_variance"], promise["explained_variance"]
    if expected is None and explained < _LEAST_VARIANCE:
        gaps.append(f"explained variance is only {explained:,.2f}")
    elif expected is not None and explained < expected - _VARIANCE_DROP:
        gaps.append(f"explained variance is {explained:,.2f} (promised: {expected:.2f})")
    return gaps


def _likely_cause(suite: Artifact, acts: Artifact) -> str:
    trained, read = SaeFacts.of(suite), ActsFacts.of(acts)
    unlike_training = {
        "--prepend-bos": read.prepend_bos != trained.prepend_bos,
        "--keep-all": read.keep_all != trained.keep_all,
        "--context": read.context > trained.context,
    }
    if options := [option for option, differs in unlike_training.items() if differs]:
        return (
            f"{acts.id} differs from the SAEs' training in {' and '.join(options)}; "
            f"to read text as they did, run cache-acts with just {reading_options(trained)}"
        )
    remedy = "set --langs to a language that they were trained on"
    if suite.step != "pull":
        return f"the SAEs may not know text like this; to compare, {remedy}"
    return (
        "either the SAEs do not know text like this, or their source misstates their layer, "
        f"scaling or bias; to tell which, {remedy}"
    )


def reading_options(suite: SaeFacts) -> str:
    """The options with which `cache-acts` reads text as it was read in a suite's training."""
    bos = {True: " --prepend-bos", False: " --no-prepend-bos", None: ""}[suite.prepend_bos]
    keep_all = " --keep-all" if suite.keep_all else ""
    return f"--context {suite.context}{bos}{keep_all}"
