"""Write a large seeded graph: `python -m benchmarks.generate big.npz`.

Degrees follow a power law, and most links stay within small communities. A node's class joins two
things. Its *kind* shows in its own features and has no bearing on its links. Its community's
*topic* is faint in its own features and plain in the mean of its neighbours'. So neither the
features nor the links alone can tell the class.
"""

import argparse
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TOPICS, KINDS = 4, 2
COMMUNITY_SIZE = 200
LOCAL_SHARE = 0.8  # of the links drawn; repeats are drawn again, so fewer end up local
DEGREE_TAIL = 1.5  # P(degree > x) falls as x^-1.5
# Lengths of the planted feature vectors, against noise of deviation 1 in every direction.
KIND_SIGNAL, TOPIC_SIGNAL = 3.0, 1.0
CHUNK = 1 << 16


def planted_links(node_count: int, link_count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Distinct links without self-loops, int32 [link_count, 2], and each node's community [N]."""
    if not 0 <= link_count <= node_count * (node_count - 1) // 8:
        raise ValueError(f"{node_count} nodes are too few for {link_count} links.")
    random = np.random.default_rng([seed, 0])
    # Members of a community get scattered indices, as in real files: no free cache locality.
    members = random.permutation(node_count).astype(np.int32)
    community = np.empty(node_count, np.int32)
    community[members] = np.arange(node_count) // COMMUNITY_SIZE
    # A node holds tickets in proportion to its expected degree; each end of a link draws one.
    held = np.minimum(3 * (1 + random.pareto(DEGREE_TAIL, node_count)), node_count).astype(int)
    tickets = np.repeat(members, held)
    totals = np.add.reduceat(held, np.arange(0, node_count, COMMUNITY_SIZE))
    firsts = np.cumsum(totals) - totals

    def draw(count: int) -> np.ndarray:
        one = tickets[random.integers(len(tickets), size=count)]
        local, home = random.random(count) < LOCAL_SHARE, community[one]
        low, span = np.where(local, firsts[home], 0), np.where(local, totals[home], len(tickets))
        other = tickets[low + random.integers(span)]
        pairs = np.minimum(one, other).astype(np.int64) * node_count + np.maximum(one, other)
        return pairs[one != other]

    pairs = np.empty(0, np.int64)
    while (missing := link_count - len(pairs)) > 0:
        chunks = range(0, 2 * missing if len(pairs) else missing, CHUNK)
        pairs = np.concatenate([pairs, *(draw(CHUNK) for _ in chunks)])
        pairs.sort()
        pairs = pairs[np.concatenate([[True], pairs[1:] != pairs[:-1]])]
    pairs = np.delete(pairs, random.choice(len(pairs), len(pairs) - link_count, replace=False))
    edges = np.empty((link_count, 2), np.int32)
    np.divmod(pairs, node_count, out=(edges[:, 0], edges[:, 1]), casting="unsafe")
    return edges, community


def planted_features(labels: np.ndarray, width: int, seed: int = 0) -> Iterator[np.ndarray]:
    """The rows of the float32 feature matrix, a chunk at a time."""
    random = np.random.default_rng([seed, 2])
    directions = random.standard_normal((TOPICS + KINDS, width))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    topics, kinds = np.divmod(np.arange(TOPICS * KINDS), KINDS)
    centres = TOPIC_SIGNAL * directions[topics] + KIND_SIGNAL * directions[TOPICS + kinds]
    for low in range(0, len(labels), CHUNK):
        rows = centres.astype(np.float32)[labels[low : low + CHUNK]]
        yield rows + random.standard_normal(rows.shape, np.float32)


def generate(path: Path, nodes: int, links: int, features: int = 128, seed: int = 0) -> None:
    """Write an uncompressed npz with the keys node_features, node_labels and edges."""
    edges, community = planted_links(nodes, links, seed)
    kinds = np.random.default_rng([seed, 1]).integers(KINDS, size=nodes)
    labels = community % TOPICS * KINDS + kinds
    with path.open("wb") as file:
        np.savez(file, edges=edges, node_labels=labels)
    with (
        zipfile.ZipFile(path, "a") as archive,
        archive.open("node_features.npy", "w", force_zip64=True) as member,
    ):
        header = {"descr": "<f4", "fortran_order": False, "shape": (nodes, features)}
        np.lib.format.write_array_header_1_0(member, header)
        for rows in planted_features(labels, features, seed):
            member.write(rows.astype("<f4", copy=False).data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the npz file to write")
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument("--links", type=int, help="ten for each node by default")
    parser.add_argument("--features", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    links = 10 * options.nodes if options.links is None else options.links
    try:
        generate(options.output, options.nodes, links, options.features, options.seed)
    except ValueError as error:
        parser.error(str(error))
    print(f"Wrote {options.nodes:,} nodes and {links:,} links to {options.output}")


if __name__ == "__main__":
    main()
