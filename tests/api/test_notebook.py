"""The example notebook, in a real Jupyter kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

DOCS = Path(__file__).parents[2] / "docs"
CHECKS = """
assert len(joined) == len(nodes) == len(vectors)
assert (joined.prediction == joined.topic)[joined.topic.notna()].mean() > 0.8
assert arrivals.id.tolist() == newest.id.tolist()
assert len(buyers) == len(shop["customers"]) and buyers.p_1.between(0, 1).all()
assert len(suggestions) == 3 * purchases.customer_id.nunique()
"""


def test_the_tour_runs_and_shows_tables_and_pictures(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(DOCS / "tour.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    NotebookClient(notebook, resources={"metadata": {"path": DOCS}}).execute()
    outputs = {cell.source.splitlines()[-1]: cell.get("outputs") for cell in notebook.cells}
    for name in ("result", "forecast", "recommender"):
        assert "<table" in outputs[name][-1].data["text/html"]
    assert "<img" in outputs['model.explain("p042")'][-1].data["text/html"]
    printed = "".join(one.get("text", "") for own in outputs.values() for one in own or [])
    assert "Pretraining" in printed and "Warning" not in printed
