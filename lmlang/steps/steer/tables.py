"""The tables that `calibrate` and `steer` write."""

from lmlang.store.tables import FLAG, INT, REAL, SUITE_LABELS, TEXT, Table, list_of

CALIBRATION = Table(
    "calibration",
    row="method looked at, per steer_lang",
    columns={
        **SUITE_LABELS, "task": TEXT, "steer_lang": TEXT, "layer": INT, "strength": REAL,
        "prompts": INT, "passed": REAL, "degenerate": REAL, "chosen": FLAG, "matched": FLAG,
        "method": TEXT, "layers": list_of(INT), "shares": list_of(REAL),
        "positions": TEXT, "asks": FLAG, "refined": FLAG,
        "loss": REAL,
    },
    notes={
        "layer": "null unless there is exactly one",
        "shares": "of the strength, by layer; empty if each gets all",
        "prompts": "0 if only its loss was taken",
        "matched": "whether it is for prompts in steer_lang",
        "loss": "of right answers, in nats a token",
    },
)  # fmt: skip

GENERATIONS = Table(
    "generations",
    row="output",
    columns={
        **SUITE_LABELS, "task": TEXT, "condition": TEXT, "length": TEXT, "layer": INT,
        "strength": REAL, "prompt_lang": TEXT, "steer_lang": TEXT, "from_lang": TEXT,
        "relative_length": REAL, "row": INT, "source": TEXT, "prompt": TEXT, "output": TEXT,
        "reference": TEXT, "truncated": FLAG, "method": TEXT,
    },
    notes={"layer": "null unless exactly one is steered", "method": "the setting, in words"},
)  # fmt: skip

TEXT_LOSSES = Table(
    "text_losses",
    row="setting with a vector, in a run with an unsteered control and no references",
    columns={
        **SUITE_LABELS, "condition": TEXT, "method": TEXT, "layer": INT, "strength": REAL,
        "steer_lang": TEXT, "from_lang": TEXT, "sentences": INT, "unsteered_loss": REAL,
        "loss_change": REAL, "low": REAL, "high": REAL,
    },
    notes={"loss_change": "on ordinary text in steer_lang, in nats a token"},
)  # fmt: skip

SOURCE_DOCS = Table(
    "source_docs",
    row="source of a task, or of a file that names its documents",
    columns={"row": INT, "doc": TEXT},
    notes={"doc": "what `score` resamples"},
)
