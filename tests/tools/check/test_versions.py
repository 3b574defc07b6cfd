"""`ophost check` on an op with several versions."""

import json
from pathlib import Path


def test_a_version_is_spared_checks_only_if_it_repeats_a_sound_one(cli, compile_plugin):
    plugin = compile_plugin(Path(__file__).with_name("versions.c"))
    rows = json.loads(cli("check", plugin, "--json", status=1).stdout)["checks"]
    made = {n: {row["check"] for row in rows if row["subject"].endswith(f"-{n}")} for n in (1, 2)}
    assert {"lifetimes", "values"} <= made[1] and made[2] == {"runs"}
    failed = [row["subject"] for row in rows if row["result"] == "failed"]
    assert failed == ["versions.One-3", "versions.One-4"]
