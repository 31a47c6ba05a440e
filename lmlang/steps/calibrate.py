from lmlang.errors import LmlangError
from lmlang.steps.base import Facts, Inputs
from lmlang.steps.checks import require_split
from lmlang.steps.params import Count
from lmlang.steps.steering.options import Generating
from lmlang.store import Draft


class Calibrate(Generating):
    """Find each language's strength, and layer, for output in that language without loops."""

    command = "calibrate"
    makes = "calibration"
    takes = ("langvec", "layers", "corpus")
    each = ("langvec", "layers")
    example = "lmlang calibrate vec --from eng --to fra,rus --name my-calibration"

    limit: Count = 32
    """The prompts per language, from the train split: a task's, or else openings of sentences."""

    def requires(self) -> tuple[str, ...]:
        return ("corpus",)

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        facts = super().describe(id_, inputs)
        read = [self.source_lang] if self.task else self.prompt_langs or ()
        try:
            require_split("train", read, inputs["corpus"])
            require_split("train", self.to or (), inputs["langvec"].input("acts").input("corpus"))
        except LmlangError as error:
            raise LmlangError(f"calibrating: {error}, or set --strength") from error
        given = self.layers or "layers" in inputs
        return facts | {"calibrated": ["strength"] if given else ["layer", "strength"]}

    def run(self, draft: Draft) -> None:
        from lmlang.steps.steering.calibration import CalibrationRun

        run = CalibrationRun(self, draft.artifact)
        run.search()
        draft.write("calibration", run.rows())
        draft.measured["token_passes"] = run.token_passes
