"""Telling a model's boxes that lie among labels from those that someone has corrected.

They are written with a digest of their content, which no longer fits once they are changed.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from davnet.data.fields import as_number
from davnet.data.layouts.parts import LABEL_FOLDERS

_KEY = "uncorrected"
"""Of the digest in JSON. labelCloud drops it on saving."""
_COMMENT = "# Predicted by davnet. These are left out of training until you change them. Digest: "
_AS_PREDICTED = re.compile(r"(?:-?\d+\.\d{6}[ ,\t]){7}.+[ ,\t](0\.\d+|\d(?:\.\d+)?e-\d+|[01])")
_FRACTION_AT_END = re.compile(r"[\s,;]+(0[.,]\d+|\d([.,]\d+)?[eE]-\d+)[\s,;]*$")
_NUMBER_AFTER_NAME = re.compile(r'^[^#]*?[\s,;"][^\W\d][^#]*?[\s,;]([\d.,e-]+)[\s,;]*$')


def lies_among_labels(path: Path) -> bool:
    """Whether the file is in a data set's folder of labels, even through a link."""
    return any(folder.name.lower() in LABEL_FOLDERS for folder in (path.absolute().parent, path.parent.resolve()))


def json_mark(objects: list[Any]) -> dict[str, str]:
    """What goes beside a model's ``objects``."""
    return {_KEY: _digest(objects)}


def is_corrected_json(content: Any) -> bool:
    """Whether it has a mark that no longer fits."""
    marked = isinstance(content, dict) and _KEY in content
    return marked and content[_KEY] != _digest(content.get("objects", content.get("detections")))


def is_uncorrected_json(content: Any) -> bool:
    """Whether parsed JSON holds a model's boxes that nobody has changed."""
    return isinstance(content, dict) and (_KEY in content or "detections" in content) and not is_corrected_json(content)


def row_mark(rows: list[str]) -> str:
    """The comment that goes above a model's ``rows``."""
    return _COMMENT + _digest(rows)


def has_row_mark(lines: list[str]) -> bool:
    """Whether any line is the comment that `row_mark` writes, whatever its digest."""
    return any(_COMMENT in line for line in lines)


def are_uncorrected_rows(lines: list[str]) -> bool:
    """Whether the lines are a model's boxes that nobody has changed."""
    rows = [line for line in lines if not line.startswith("#")]
    if has_row_mark(lines):
        return row_mark(rows) in lines
    # They were copied here, or come from another program. A row that was retyped or added shows a correction.
    if any(map(_is_surely_predicted, rows)):
        return all(map(_AS_PREDICTED.fullmatch, rows))
    boxes = rows[1:] if rows and "score" in rows[0].lower() else rows
    scores = [as_number(found[1].strip(",")) if (found := _NUMBER_AFTER_NAME.search(row)) else None for row in boxes]
    return all(score is not None and 0 <= score <= 1 for score in scores) and not set(scores) <= {0, 1}


def are_corrected_rows(lines: list[str]) -> bool:
    """Whether they began as davnet's detections and were changed since, so that scores may be left in them."""
    return (has_row_mark(lines) or any(map(_is_surely_predicted, lines))) and not are_uncorrected_rows(lines)


def without_score(row: str) -> str:
    """``row`` without the score at its end, if it has one."""
    found = _AS_PREDICTED.fullmatch(row)
    return row[: found.start(1) - 1] if found else _FRACTION_AT_END.sub("", row)


def _is_surely_predicted(row: str) -> bool:
    """A short number may be part of a name, as in ``pipe 0.5``."""
    found = _AS_PREDICTED.fullmatch(row)
    return found is not None and len(found[1]) > 4


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
