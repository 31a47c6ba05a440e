"""What is shown of each kind of artifact, on the terminal and in a report, in this order."""

from collections.abc import Iterator, Sequence

from lmlang.reports.kinds import Row, View
from lmlang.reports.views import inputs, scores, substitution, vectors
from lmlang.store import Artifact

VIEWS = (
    View("claims", "claims", "The paper's claims", hidden=("source", "evidence", "rule")),
    *substitution.VIEWS,
    *scores.VIEWS,
    *vectors.VIEWS,
    *inputs.VIEWS,
)


def views_with_rows(
    artifacts: Sequence[Artifact], terminal: bool = False
) -> Iterator[tuple[View, list[Row]]]:
    kinds = {artifact.kind for artifact in artifacts}
    for view in VIEWS:
        wanted = view.kind in kinds and (view.in_terminal or not terminal)
        if wanted and (rows := view.rows(artifacts)):
            yield view, rows
