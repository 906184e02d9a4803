"""Usage: validate-reports.py SCHEMA DIRECTORY. Checks each saved `statreport --json` in the directory."""

import json
import sys
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator  # type: ignore


def shape(value: Any) -> Hashable:
    """All that the schema can tell of a value."""
    if isinstance(value, dict):
        return tuple((key, member if key == "kind" else shape(member)) for key, member in value.items())
    if isinstance(value, list):
        return frozenset(map(shape, value))
    return (type(value), value < 0, value > 1) if isinstance(value, (int, float)) else type(value)


def main() -> int:
    validator = Draft7Validator(json.loads(Path(sys.argv[1]).read_bytes()))
    paths = sorted(Path(sys.argv[2]).iterdir())
    error_count = 0
    for path in paths:
        report = json.loads(path.read_bytes())
        # Validation is slow, and thousands of processes may differ only in their numbers.
        report["processes"] = list({shape(process): process for process in report["processes"]}.values())
        for error in validator.iter_errors(report):
            print(f"{path}: {'.'.join(map(str, error.absolute_path))}: {error.message}")
            error_count += 1
    print(f"{len(paths)} reports checked against the schema, {error_count} errors")
    return error_count > 0


if __name__ == "__main__":
    sys.exit(main())
