"""Telling a model's boxes that lie among labels from those that someone has corrected.

They are written with a digest of their content, which no longer fits once they are changed.
"""

import hashlib
import json
import re
from typing import Any

from davnet.data.fields import as_number

LABEL_FOLDERS = "labels", "label"
DIGEST_KEY = "uncorrected"
"""In labelCloud's JSON. labelCloud drops it on saving."""
_COMMENT = "# Predicted by davnet, and no labels until you change them: "
_AS_PREDICTED = re.compile(r"(-?\d+\.\d{6} ){7}.+ (0\.\d+|\d(\.\d+)?e-\d+|[01])")
_LAST_FIELD = re.compile(r"[^\W\d].*?[\s,;]([\d.,e-]+)[\s,;]*$")


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def comment_for(rows: list[str]) -> str:
    """The line that goes above a model's ``rows``."""
    return _COMMENT + digest(rows)


def is_uncorrected_json(content: Any) -> bool:
    if not isinstance(content, dict):
        return False
    return "detections" in content or (DIGEST_KEY in content and content[DIGEST_KEY] == digest(content.get("objects")))


def are_uncorrected_rows(lines: list[str]) -> bool:
    rows = [line for line in lines if not line.startswith("#")]
    if any(line.startswith(_COMMENT) for line in lines):
        return comment_for(rows) in lines
    # They were copied here, or come from another program. A row that was retyped or added shows a correction.
    scores = [score for row in rows if (score := _last_number(row)) is not None]
    if not any(0 < score < 1 for score in scores):
        return False
    if any(map(_AS_PREDICTED.fullmatch, rows)):
        return all(map(_AS_PREDICTED.fullmatch, rows))
    return len(scores) == len(rows) - ("score" in rows[0].lower()) and all(0 <= score <= 1 for score in scores)


def are_corrected_rows(lines: list[str]) -> bool:
    """Whether they began as davnet's detections and were changed since, so that scores may be left in them."""
    predicted = any(line.startswith(_COMMENT) or _AS_PREDICTED.fullmatch(line) for line in lines)
    return predicted and not are_uncorrected_rows(lines)


def _last_number(row: str) -> float | None:
    """The number that ends a row, after its name."""
    found = _LAST_FIELD.search(row)
    return as_number(found[1].strip(",")) if found else None
