"""The tables that `score` and `deltas` write."""

from lmlang.store.tables import FLAG, INT, REAL, SUITE_LABELS, TEXT, Table

# Whose outputs these are, and how they were steered.
_STEERED = SUITE_LABELS | {
    "task": TEXT, "condition": TEXT, "length": TEXT, "layer": INT, "strength": REAL,
}  # fmt: skip
# A score with its 95% interval, and the number of outputs behind it.
_SCORE = {"subset": TEXT, "metric": TEXT, "value": REAL, "low": REAL, "high": REAL, "n": INT}

JUDGEMENTS = Table(
    "judgements",
    "scored output",
    {
        **_STEERED, "prompt_lang": TEXT, "steer_lang": TEXT, "row": INT, "detected_lang": TEXT,
        "degenerate": FLAG, "passed": FLAG,
    },
)  # fmt: skip

CONFUSIONS = Table(
    "confusions",
    "line of an output that fails lpr or wpr",
    {
        **_STEERED, "prompt_lang": TEXT, "steer_lang": TEXT, "row": INT, "metric": TEXT,
        "line_number": INT, "detected_lang": TEXT, "english_words": TEXT, "line": TEXT,
    },
    notes={"metric": "lpr for a line in a wrong language, or wpr for one with English words"},
)  # fmt: skip

SCORES = Table(
    "scores",
    "setting, metric and subset",
    {**_STEERED, "prompt_lang": TEXT, "steer_lang": TEXT, **_SCORE, "signature": TEXT},
    notes={"subset": "all or langid"},
)

POOLED_SCORES = Table(
    "pooled_scores",
    "setting, metric and subset, over many pairs",
    {**_STEERED, "pairs": TEXT, "steer_lang": TEXT, **_SCORE, "sources": INT, "basis": TEXT},
    notes={
        "pairs": "cross, matched or all",
        "steer_lang": "null for all languages",
        "sources": "documents, where those are resampled",
    },
)

DELTAS = Table(
    "deltas",
    "suite, pooled setting and choice of layers",
    {
        "model": TEXT, "task": TEXT, "length": TEXT, "suite": TEXT, "baseline": TEXT,
        "pairs": TEXT, "steer_lang": TEXT, "layers": TEXT, "layer": INT, "baseline_layer": INT,
        "selected": FLAG, "strength": REAL, "subset": TEXT, "metric": TEXT, "value": REAL,
        "baseline_value": REAL, "delta": REAL, "low": REAL, "high": REAL, "sources": INT,
    },
    notes={
        "steer_lang": "null for all languages",
        "layers": "one, mean, best or selected",
    },
)  # fmt: skip

CONDITION_DELTAS = Table(
    "condition_deltas",
    "suite, pair of conditions and pooled setting",
    {
        "model": TEXT, "task": TEXT, "length": TEXT, "suite": TEXT, "condition": TEXT,
        "baseline": TEXT, "pairs": TEXT, "steer_lang": TEXT, "layer": INT, "strength": REAL,
        "baseline_layer": INT, "baseline_strength": REAL, "subset": TEXT, "metric": TEXT,
        "value": REAL, "baseline_value": REAL, "delta": REAL, "low": REAL, "high": REAL,
        "sources": INT,
    },
    notes={"baseline": "the condition that is subtracted", "steer_lang": "null for all languages"},
)  # fmt: skip
