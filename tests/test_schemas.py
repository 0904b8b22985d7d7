"""Our schemas against the operator registry of Paddle 2.6.2."""

import json

import numpy as np
import pytest

from support.cli import report
from support.corpus import SHARED, needs_shared

pytestmark = needs_shared

KINDS = {"BOOLEAN": "bool", "BOOLEANS": "bools", "FLOAT64": "double", "FLOAT64S": "doubles"}


@pytest.fixture(scope="module")
def pairs():
    """(type, our schema, Paddle's) for each op that Paddle declares."""
    registry = json.loads((SHARED / "paddle-ops.json").read_text())["ops"]
    found = [
        (name, ours, registry[name]) for name, ours in report("ops").items() if name in registry
    ]
    assert len(found) > 50
    return [pair for pair in found if not pair[2].keys() & {"grad_of", "no_proto"}]


def same(kind, ours, theirs):
    if kind.startswith("float"):
        return np.array_equal(np.float32(ours), np.float32(theirs), equal_nan=True)
    return ours == theirs


def test_attributes_have_paddles_kinds_and_defaults(pairs):
    wrong = []
    for name, schema, theirs in pairs:
        for attr, ours in schema["attrs"].items():
            declared = theirs.get("attrs", {}).get(attr)
            if declared is None and attr in theirs.get("extra_attrs", {}):
                declared = {"type": ours["kind"], "default": theirs["extra_attrs"][attr]}
            if declared is None:
                continue
            kind = KINDS.get(declared["type"], declared["type"].lower())
            both = "default" in ours and "default" in declared
            if (
                kind != ours["kind"]
                or both
                and not same(kind, ours["default"], declared["default"])
            ):
                wrong.append(f"{name}.{attr}: {ours}, but Paddle has {declared}")
            elif "default" in declared and not ours.keys() & {"default", "optional"}:
                wrong.append(f"{name}.{attr} is required, but Paddle has {declared}")
    assert not wrong, "\n".join(wrong)


def test_every_slot_of_paddles_is_declared(pairs):
    wrong = []
    for name, schema, theirs in pairs:
        for side in "inputs", "outputs":
            ours = {slot.rstrip("?*") for slot in schema[side]}
            wrong += [f"{name} lacks {slot}" for slot in theirs.get(side, {}) if slot not in ours]
    assert not wrong, "\n".join(wrong)
