"""Write data/example/: made-up papers and their citations.

    python -m benchmarks.make_example

A title, the other columns and the citations each tell something of a paper's topic, and none of
them tells all, so a model that uses the links beats one that does not.
"""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

SEED = 0
PAPERS = 600
BLANK_TOPICS = 0.3
OWN_TERMS = 0.55  # the chance that a term in a title is of the paper's topic, and not of any
OWN_CITATIONS = 0.6  # the same for a cited paper

TERMS = {
    "databases": [
        *("query plans", "transactions", "indexes", "joins", "schemas", "column stores"),
        *("write-ahead logs", "materialised views", "cardinality estimates", "replication"),
    ],
    "language": [
        *("translation", "parsing", "dialogue", "word senses", "summaries", "morphology"),
        *("tokenisers", "named entities", "coreference", "speech transcripts"),
    ],
    "robotics": [
        *("grasping", "motion planning", "legged locomotion", "odometry", "manipulators"),
        *("drones", "tactile sensors", "trajectories", "swarms", "torque control"),
    ],
    "vision": [
        *("segmentation", "optical flow", "object detection", "depth maps", "stereo pairs"),
        *("image retrieval", "textures", "super-resolution", "video frames", "face alignment"),
    ],
}
TOPIC_SHARES = (0.15, 0.3, 0.2, 0.35)
TITLES = (
    "{adjective} {0} for {1}",
    "{adjective} {0} with {1}",
    "On {0}, {1} and their limits",
    "A survey of {0} and {1}",
    "From {0} to {1}",
    "{adjective} methods for {0}",
)
ADJECTIVES = ("Fast", "Robust", "Scalable", "Adaptive", "Sparse", "Incremental", "Simple")
VENUES = ("conference", "journal", "workshop", "preprint")
HEADER = ("id", "title", "venue", "published", "pages", "open_access", "topic")


def paper(number, topic, rng):
    terms = []
    while len(terms) < 2:
        term = rng.choice(TERMS[topic if rng.random() < OWN_TERMS else rng.choice(list(TERMS))])
        terms += [] if term in terms else [term]
    leaning = list(TERMS).index(topic)
    (venue,) = rng.choices(VENUES, [2 if n == leaning else 1 for n in range(len(VENUES))])
    pages = round(rng.lognormvariate(2.9 if venue == "journal" else 2.2, 0.3))
    return (
        f"p{number:03}",
        rng.choice(TITLES).format(*terms, adjective=rng.choice(ADJECTIVES)),
        venue,
        date(2018, 1, 1) + timedelta(days=4 * number + rng.randrange(4)),
        "" if rng.random() < 0.05 else pages,
        "yes" if venue == "preprint" or rng.random() < 0.4 else "no",
        "" if rng.random() < BLANK_TOPICS else topic,
    )


def citations(topics, rng):
    """Each paper cites a few earlier ones, and the more readily those that are cited already."""
    appeal = [1] * len(topics)
    for citing in range(1, len(topics)):
        alike = [earlier for earlier in range(citing) if topics[earlier] == topics[citing]]
        cited = set()
        for _ in range(rng.randint(1, 5)):
            pool = alike if alike and rng.random() < OWN_CITATIONS else range(citing)
            cited.update(rng.choices(pool, [appeal[earlier] ** 0.5 for earlier in pool]))
        for earlier in sorted(cited):
            appeal[earlier] += 1
            yield f"p{citing:03}", f"p{earlier:03}"


def write_example(folder):
    rng = random.Random(SEED)
    topics = rng.choices(list(TERMS), TOPIC_SHARES, k=PAPERS)
    tables = {
        "nodes.csv": [HEADER, *(paper(number, topic, rng) for number, topic in enumerate(topics))],
        "edges.csv": [("source", "target"), *citations(topics, rng)],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    write_example(Path(__file__).parents[1] / "data" / "example")
