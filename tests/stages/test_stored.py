"""What users stored with an earlier release. The fixtures are never made again, only added to."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphbert_cli as gb
from tests.graphs import assert_same_table, read_csv

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = sorted(FIXTURES.glob("format-*/runs/*"))


def test_there_are_fixtures():
    assert len(RUNS) >= 6


@pytest.mark.parametrize("stored", RUNS, ids=lambda path: f"{path.parents[1].name}-{path.name}")
def test_a_stored_run_opens_and_answers_the_same(tmp_path, stored):
    run, format_folder = shutil.copytree(stored, tmp_path / stored.name), stored.parents[1]
    (summary,) = gb.runs(run).runs
    assert summary.status == "finished"
    command = gb.embed if summary.stage == "pretrain" else gb.predict
    own_tables = format_folder / f"tables-{stored.name}"
    tables = own_tables if own_tables.exists() else format_folder / "tables"
    command(run, tables, output=tmp_path / "now.csv")
    expected = format_folder / "expected" / f"{stored.name}.csv"
    assert_same_table(read_csv(tmp_path / "now.csv"), read_csv(expected))


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_stored_names_and_runs_can_be_built_on(tmp_path, folder):
    shutil.copytree(folder / "runs", tmp_path / "cache" / "runs")
    place = json.dumps(str(folder / "tables"))[1:-1]
    remembered = (folder / "datasets.json").read_text().replace("/tables", place)
    (tmp_path / "cache" / "datasets.json").write_text(remembered)
    assert gb.preprocess("tables", k=2).node_roles["topic"] == "label"
    result = gb.finetune("tables", from_run="start", probe_steps=5)
    assert np.mean(result.metrics["val"]["accuracy"]["values"]) > 0.5
    assert all(path.stat().st_size for path in gb.plot("classify").figures)
