"""The prompts of the steering tasks."""

from functools import cache
from importlib import resources


@cache
def task_prompts(task: str) -> dict[str, list[str]]:
    """By language, the instruction and the cue."""
    import yaml

    table = yaml.safe_load((resources.files("lmlang.corpora") / "prompts.yaml").read_bytes())
    return {lang: tasks[task] for lang, tasks in table.items()}


def format_prompt(task: str, lang: str, source: str) -> str:
    instruction, cue = task_prompts(task)[lang]
    return f'{instruction} "{source}".\n{cue}'
