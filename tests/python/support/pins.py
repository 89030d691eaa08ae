"""The reports on the real bugs, pinned so that behaviour changes only on purpose."""

import json
import os

from support.cases import BUGS

REPORT_FIELDS = ("verdict", "healed", "compiles")
FINDING_FIELDS = ("kind", "blame", "nodes", "ops", "within", "group", "call", "passes", "witness")


def essence(report):
    """What a report says, without its wording, its times, or numbers that vary with the CPU."""
    workaround = report["workaround"]
    return {
        **{field: report[field] for field in REPORT_FIELDS},
        **{
            findings: [{key: each[key] for key in FINDING_FIELDS} for each in report[findings]]
            for findings in ("culprits", "suspects")
        },
        "unchecked": [each["name"] for each in report["unchecked"]],
        "workaround": workaround and {key: workaround[key] for key in ("spec", "model")},
    }


def assert_pinned(report, framework, case):
    """With CULPA_UPDATE_PINS=1, it pins the report instead."""
    pin = BUGS / framework / case.name / "pinned.json"
    if os.environ.get("CULPA_UPDATE_PINS") == "1":
        pin.write_text(json.dumps(essence(report), indent=1) + "\n")
    assert essence(report) == json.loads(pin.read_text())
