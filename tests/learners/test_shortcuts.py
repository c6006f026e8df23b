from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from graphbert_cli.context import propagation
from graphbert_cli.data.examples import Examples
from graphbert_cli.data.past import Past
from graphbert_cli.learners.shortcuts.labels import LabelsAround, LabelShortcut
from graphbert_cli.learners.shortcuts.stacking import Stacker
from graphbert_cli.learners.shortcuts.words import WordShortcut
from graphbert_cli.tasks.classify import Classes
from graphbert_cli.tasks.multilabel import LabelSets
from graphbert_cli.tasks.regress import Numbers
from tests.graphs import dense_graph_data

IDS = pa.array([f"n{i}" for i in range(30)], pa.large_string())


def random_shortcut(seed):
    """Three classes on 18 of 30 nodes, and scores for all."""
    rng = np.random.default_rng(seed)
    nodes, values = rng.permutation(30)[:18], rng.integers(3, size=18)
    shortcut = LabelShortcut(
        target=Classes(list("abc")),
        unreached=Classes(list("abc")),
        ids=IDS.take(nodes),
        values=values,
        prior=np.float32([0.2, 0.3, 0.5]),
        half_weights=np.float32([0.3, 0.2, 0.1]),
        weights=rng.normal(size=12).astype(np.float32),
    )
    return shortcut, nodes, rng.normal(size=(30, 3)).astype(np.float32)


def applied(shortcut, scores, transition):
    outputs = scores.copy()
    shortcut.apply(outputs, transition, IDS)
    return outputs


@pytest.mark.parametrize("values_at_once", [60, 2**24])
@given(seed=st.integers(0, 999))
def test_spread_labels_equal_their_dense_equation(values_at_once, seed):
    shortcut, nodes, scores = random_shortcut(seed)
    transition = dense_graph_data(seed=seed).normalised_adjacency
    powers = [np.linalg.matrix_power(transition.toarray(), n) for n in range(1, 11)]
    reaches = powers[0], powers[1], sum(0.9**n * power for n, power in enumerate(powers))
    folds, expected = Past.of(IDS, shortcut.ids, shortcut.values).folds, scores.astype(float)
    for reach, half, (a, b, c, d) in zip(
        reaches, shortcut.half_weights, shortcut.weights.reshape(3, 4), strict=True
    ):
        shares = (reach * (folds[:, None] != folds))[:, nodes]
        mass = shares.sum(1, keepdims=True)
        means = shares @ np.eye(3)[shortcut.values] / np.where(mass > 0, mass, 1)
        odds = np.log((means + 0.01) / (shortcut.prior + 0.01))
        expected += mass / (mass + half) * (a + b * scores + c * means + d * odds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(propagation, "_FEWEST_COLUMNS", 1)
        patch.setattr(propagation, "_VALUES_AT_ONCE", values_at_once)
        assert applied(shortcut, scores, transition) == pytest.approx(expected, abs=1e-4)
    node = seed % 30
    alone = shortcut(scores[[node]], LabelsAround(shortcut, transition, IDS, node).sums())
    assert alone == pytest.approx(expected[[node]], abs=1e-4)


@given(st.integers(0, 999))
def test_no_node_reads_its_own_label_and_an_isolated_one_keeps_its_scores(seed):
    shortcut, nodes, scores = random_shortcut(seed)
    transition = dense_graph_data(seed=seed).normalised_adjacency
    changed = replace(shortcut, values=(shortcut.values + (np.arange(18) == 0)) % 3)
    before, after = (applied(one, scores, transition) for one in (shortcut, changed))
    assert np.array_equal(before[nodes[0]], after[nodes[0]])
    assert np.array_equal(before[-1], scores[-1])


def stacker_of(scores, values):
    target = LabelSets(["yes"], ";", [0.0], always_one=False)
    val = Examples(np.arange(len(values)), values)
    loss = functional.binary_cross_entropy_with_logits
    return Stacker(target, scores.astype(np.float32), val, loss, "micro_f1")


def test_stacking_finds_the_weights_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    scores, term = rng.normal(size=(2, 3000, 1))
    values = rng.random((3000, 1)) < expit(0.5 * scores + 2 * term - 1)
    verdict = stacker_of(scores, values)([scores, term, np.ones(1)])
    theirs = LogisticRegression(C=1e6).fit(np.hstack([scores, term]), values[:, 0])
    expected = [theirs.coef_[0, 0] - 1, theirs.coef_[0, 1], theirs.intercept_[0]]
    assert verdict.weights == pytest.approx(expected, abs=0.02)
    assert verdict.is_worth_keeping


@pytest.mark.parametrize("seed", range(6))
def test_noise_is_not_kept_even_where_it_mends_the_scale_of_the_scores(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(400, 1))
    values = rng.random((400, 1)) < expit(scores)
    terms = [4 * scores, np.ones(1), *rng.normal(size=(10, 400, 1))]
    assert not stacker_of(4 * scores, values)(terms).is_worth_keeping


def test_the_word_shortcut_finds_the_few_words_that_count():
    rng = np.random.default_rng(0)
    features = sparse.random_array((1200, 500), density=0.03, format="csr", rng=0, dtype=np.float32)
    effects = np.zeros(500)
    effects[:5] = [2, -2, 1.5, 1, -1]
    values = (features > 0) @ effects + rng.normal(0, 0.1, 1200)
    val, train = (Examples(rows, values[rows]) for rows in np.split(np.arange(1200), [400]))
    stacker = Stacker(Numbers(), np.zeros((400, 1), np.float32), val, functional.huber_loss, "loss")
    shortcut = WordShortcut.fit(stacker, features, train)
    found = shortcut.coefficients[:, 0] * shortcut.weights[1]
    assert found == pytest.approx(effects, abs=0.15)
    assert WordShortcut.fit(stacker, features[rng.permutation(1200)], train) is None


@given(st.integers(0, 999))
def test_converted_scores_give_the_answers_of_the_other_calibration(seed):
    rng, names, every = np.random.default_rng(seed), list("abc"), slice(None)
    scores, temperatures = rng.normal(size=(20, 3)), rng.uniform(0.2, 5, 2)
    one, other = (Classes(names, temperature=t) for t in temperatures)
    converted = one.converted(scores, other, every)
    assert one.probabilities(converted) == pytest.approx(other.probabilities(scores))
    one, other = (LabelSets(names, ";", list(rng.normal(size=3)), False, t) for t in temperatures)
    assert np.array_equal(one.chosen(one.converted(scores, other, every)), other.chosen(scores))
