import json
import shutil
from pathlib import Path

import pytest

import graphbert_cli as gb

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
MANIFEST = json.loads((STORED / "runs" / "classify" / "run.json").read_text())


def damaged(value):
    """Each way to rename one key, or to give one value another type, however deep."""
    if isinstance(value, dict):
        for key in value:
            rest = {name: own for name, own in value.items() if name != key}
            yield rest | {f"{key}_": value[key]}
            yield from (rest | {key: changed} for changed in damaged(value[key]))
    elif isinstance(value, list) and value:
        yield from ([changed] for changed in damaged(value[0]))
    yield 1.5


def test_a_damaged_run_is_named_and_the_others_go_on_working(tmp_path):
    runs = tmp_path / "cache" / "runs"
    for name in ("classify", "start"):
        shutil.copytree(STORED / "runs" / name, runs / name)
    free_form = {"files": {"metrics.json": MANIFEST["files"]["metrics.json"]}}
    whole = MANIFEST | free_form | {"versions": {}, "roles": {}, "columns": {}}
    whole["sources"] = [whole["sources"][0] | {"options": {}}]
    tried = list(damaged(whole))
    assert len(tried) > 50
    for manifest in tried:
        (runs / "classify" / "run.json").write_text(json.dumps(manifest))
        listed = gb.runs()
        assert [run.run for run in listed.runs if run.status == "finished"] == ["start"], manifest
        assert "classify is damaged" in listed.warnings[0]
        assert set(gb.cache(clear=True).runs) == {"classify", "start"}


def test_damaged_remembered_datasets_are_named(tmp_path):
    (tmp_path / "cache").mkdir()
    source = json.loads((STORED / "datasets.json").read_text())["datasets"][0]
    for changed in [*damaged(source | {"options": {}}), source | {"options": {"label": 3}}]:
        listing = {"format": 1, "datasets": [changed]}
        (tmp_path / "cache" / "datasets.json").write_text(json.dumps(listing))
        with pytest.raises(gb.InputError, match=r"datasets\.json.* is damaged"):
            gb.preprocess("karate")
