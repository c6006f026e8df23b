import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from graphbert_cli.context import hop_features, spreader
from graphbert_cli.context.propagation import diffuse, normalised_adjacency
from graphbert_cli.data.features.reduction import Reduction
from tests.graphs import dense_graph_data


@pytest.mark.parametrize("in_pieces", [False, True])
def test_hop_features_equal_their_dense_equations(monkeypatch, in_pieces):
    if in_pieces:
        monkeypatch.setattr(spreader, "_LINKS_AT_ONCE", 7)
        monkeypatch.setattr(hop_features, "_VALUES_AT_ONCE", 1)
    graph = dense_graph_data()
    links, transition = graph.adjacency.toarray(), graph.normalised_adjacency.toarray()
    assert normalised_adjacency(graph.adjacency).toarray() == pytest.approx(transition)
    own = np.random.default_rng(0).normal(size=(30, 40)).astype(np.float16)

    def view(average, matrix, unit_rows):
        width, links = hop_features.columns_at_once(30), spreader.Spreader(matrix, threads=2)
        blocks = [average(links, own[:, at : at + width]) for at in range(0, 40, width)]
        assert len(blocks) == (3 if in_pieces else 1)
        joined = hop_features.side_by_side(blocks, own.shape)
        if unit_rows:
            hop_features.to_unit_rows(joined)
        return joined

    def neighbour_mean(operator, block):
        return hop_features.neighbour_mean(operator, links.sum(1, keepdims=True), block)

    mean = links @ own / np.maximum(links.sum(1, keepdims=True), 1e-9)
    assert view(neighbour_mean, graph.adjacency, False) == pytest.approx(mean, abs=3e-3)
    powers = [np.linalg.matrix_power(0.95 * transition, n) for n in range(11)]
    deep = (powers[10] + 0.05 * sum(powers[:10])) @ own
    assert diffuse(graph.normalised_adjacency, np.float32(own), 0.95) == pytest.approx(
        deep, abs=1e-4
    )
    deep /= np.linalg.norm(deep, axis=1, keepdims=True)
    got = view(hop_features.deep_average, graph.normalised_adjacency, True)
    assert got == pytest.approx(deep, abs=2e-3)


def test_reducing_counts_keeps_their_tf_idf_distances(tmp_path):
    counts = sparse.random_array((15, 60), density=0.2, format="csr", rng=0, dtype=np.float32)
    Reduction.fit([counts], 20, is_raw=True).save(tmp_path)
    reduced = Reduction.load(tmp_path).transform(counts).astype(float)
    expected = TfidfTransformer().fit_transform(counts).toarray()
    expected -= expected.mean(0)
    expected /= np.sqrt(np.square(expected).sum(1).mean())
    assert reduced @ reduced.T == pytest.approx(expected @ expected.T, abs=3e-3)


def test_one_raw_column_of_huge_numbers_does_not_drown_the_others():
    rows = np.random.default_rng(0).normal(size=(200, 9)).astype(np.float32)
    rows[:, 0] *= 1e6
    deviations = Reduction.fit([rows], 20, is_raw=True).transform(rows).astype(float).std(0)
    assert deviations.max() / deviations.min() < 4
