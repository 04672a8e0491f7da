"""How many real input schemas the generator satisfies: python -m mcp_assay.evals.schemas FILE"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from jsonschema.validators import validator_for

from mcp_assay.engine.schema.fields import fields
from mcp_assay.engine.schema.generate import generate
from mcp_assay.engine.schema.invalid import invalid_sets

TARGET = 0.98


def measure(tools: list[dict[str, Any]]) -> Counter[str]:
    counts: Counter[str] = Counter(tools=len(tools))
    for tool in tools:
        schema = tool.get("inputSchema")
        if not isinstance(schema, dict):
            continue
        validator_class = validator_for(schema, Draft202012Validator)
        try:
            validator_class.check_schema(schema)
        except SchemaError:
            continue
        validator = validator_class(schema, format_checker=FormatChecker())
        counts["usable schemas"] += 1
        counts["fields"] += len(fields(schema))
        for name, optional in (("minimal", False), ("full", True)):
            error = next(validator.iter_errors(generate(schema, optional=optional)), None)
            counts[f"{name} sets that validate"] += error is None
            if error:
                print(f"{tool.get('tool') or tool.get('name')}, {name}: {error.message[:150]!r}")
        for invalid in invalid_sets(schema, generate(schema)):
            counts["invalid sets"] += 1
            counts["invalid sets that are refused"] += not validator.is_valid(invalid.arguments)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help='JSON with a list of tools under "tools"')
    path = parser.parse_args().file
    try:
        tools = json.loads(path.read_bytes())["tools"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f'{path} is not a JSON file with a list under "tools": {error}')
    counts = measure(tools)
    for name, count in counts.items():
        print(f"{count:6} {name}")
    worst = min(counts["minimal sets that validate"], counts["full sets that validate"])
    return int(not worst or worst < TARGET * counts["usable schemas"])


if __name__ == "__main__":
    raise SystemExit(main())
