from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from lmlang.steps.base import Facts, Inputs, Step
from lmlang.steps.params import Language, split_commas
from lmlang.store import Draft

Models = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: split_commas(value) if value else ())
]


class Claims(Step):
    """Judge the claims of the paper on intrinsic multilingualism, by fixed rules."""

    command = "claims"
    makes = "claims"
    takes = ("substitution", "lape", "features", "comparison")
    together = "all"
    example = "lmlang claims my-substitution my-lape --bilingual Qwen/Qwen1.5-1.8B"

    first: Language = "eng"
    """The language that every model has much of."""
    second: Language = "zho"
    """The language that only a bilingual model has much of."""
    third: Language = "arb"
    """A language that no model has much of."""
    bilingual: Models = ()
    """The models that were trained on much text in both the first and the second language."""
    dominated: Models = ()
    """The models that were trained mostly on the first language."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({self.first, self.second, self.third}) < 3:
            raise ValueError("--first, --second and --third must be three different languages")
        return self

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        return {"langs": [self.first, self.second, self.third]}

    def run(self, draft: Draft) -> None:
        from pathlib import Path

        from lmlang.steps.intrinsic_claims import CLAIMS, Evidence

        results = [draft.input(role) for role in draft.artifact.inputs]
        kinds = {
            name: kind
            for kind, given in (("dominated", self.dominated), ("bilingual", self.bilingual))
            for model in given
            for name in (model, str(Path(model).expanduser().resolve()))
        }
        rows = []
        for model in sorted({result.facts["model"] for result in results}):
            evidence = Evidence(
                [r for r in results if r.facts["model"] == model], *draft.facts["langs"]
            )
            for number, claim in enumerate(CLAIMS, 1):
                rows.append(
                    {"model": model, "number": number, **claim.judge(evidence, kinds.get(model))}
                )
        draft.write("claims", rows)
