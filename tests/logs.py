"""Small seeded logs for tests, and a scorer that shares no code with the product."""

import math

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")
GENRES = ["crime", "comedy", "history", "nature"]
TINY = {"task": "recommend", "epochs": 30, "k": 6, "candidates": 24, "batch_size": 32}


def library(seed=0, users=120, books=80, loyalty=0.9, repeats=False):
    """Each user mostly reads one genre. Users and books share numbers."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        chances = np.where(np.arange(books) % 4 == user % 4, 1 + 3 * loyalty, 1 - loyalty)
        if repeats:
            chances = chances * rng.gamma(0.2, size=books)
        count = rng.integers(4, 14)
        read = rng.choice(books, count, repeats, chances / chances.sum())
        rows += zip([user] * count, read, rng.integers(100, size=count), strict=True)
    loans = pd.DataFrame(rows, columns=["user_id", "book_id", "date"])
    loans["date"] = START + pd.to_timedelta(loans.date, "D")
    ids = np.arange(books)
    shelf = pd.DataFrame({"id": ids, "title": [f"Book no. {i}" for i in ids]})
    return {"loans": loans, "books": shelf.assign(genre=[GENRES[i % 4] for i in ids])}


def scored(suggestions, wanted):
    """`wanted` maps each source to the set of targets that it went on to."""
    lists, rows = suggestions.sort_values("rank").groupby("source").target.apply(list), []
    for source, targets in wanted.items():
        ranks = [rank for rank, t in enumerate(lists[source][:10], 1) if t in targets]
        ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(10, len(targets)) + 1))
        gain = sum(1 / math.log2(rank + 1) for rank in ranks)
        rows.append([gain / ideal, len(ranks) / len(targets), len(ranks) / 10, bool(ranks)])
    names = ["ndcg_at_10", "recall_at_10", "precision_at_10", "hit_rate_at_10"]
    return dict(zip(names, np.mean(rows, axis=0), strict=True))
