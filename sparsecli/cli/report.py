"""JSON for scripts: results, and the line for each input that `--report` writes."""

import json
import re
from pathlib import Path
from typing import Any

from sparsecli.cli.console import explain_error
from sparsecli.cli.inputs import Input
from sparsecli.cli.outputs import Target
from sparsecli.cli.tasks import Outcome


def json_line(facts: dict[str, Any]) -> str:
    """Return a line of JSON. Infinity is written as 1e999, which every parser reads as that."""
    text = json.dumps(facts, default=lambda number: number.tolist())
    words = {"Infinity": "1e999", "NaN": "null"}
    strings_and_words = r'"(?:[^"\\]|\\.)*"|Infinity|NaN'
    return re.sub(strings_and_words, lambda match: words.get(match[0], match[0]), text) + "\n"


class Report:
    """The report grows line by line, so that it can be watched, and outlives an interruption."""

    def __init__(self, target: Target | None) -> None:
        self._target = target
        if target and not target.piped:
            target.write("")

    def add(self, source: Input, target: Target | None, outcome: Outcome | None = None) -> None:
        """Write the input's line. With no outcome, the input was skipped."""
        if self._target is None:
            return
        entry: dict[str, Any] = {"input": source.name, "output": target and target.name}
        if outcome is None:
            entry |= {"status": "skipped", "seconds": 0.0}
        else:
            entry["status"] = "ok" if outcome.error is None else "failed"
            entry |= {"seconds": round(outcome.seconds, 4), **outcome.facts}
            if outcome.error:
                entry["error"] = explain_error(outcome.error)
            if outcome.warnings:
                entry["warnings"] = outcome.warnings
        if self._target.piped:
            return self._target.write(json_line(entry))
        with Path(self._target.name).open("a") as stream:
            stream.write(json_line(entry))
