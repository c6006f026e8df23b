"""What each metric and baseline means, for someone who knows none of their names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Meaning:
    """`says` is a sentence about `{score}`. `{sought}` is the rare or positive class."""

    says: str
    guess: float | None = None  # what guessing scores, where the data has no say in that


MEANINGS = {
    "accuracy": Meaning("{score} of its answers are right."),
    "macro_f1": Meaning(
        "It scores {score} for finding each class without false alarms, when every class counts "
        "the same, however rare."
    ),
    "micro_f1": Meaning(
        "It scores {score} for finding the right labels without adding wrong ones, over all labels "
        "together."
    ),
    "roc_auc": Meaning(
        "Given one case of {sought} and one other, it ranks the case higher {score} of the time.",
        0.5,
    ),
    "average_precision": Meaning(
        "Going down its ranking to a case of {sought}, on average {score} of the list so far are "
        "real cases."
    ),
    "precision": Meaning("When it says {sought}, it is right {score} of the time."),
    "recall": Meaning("It finds {score} of the cases of {sought}."),
    "precision_top_1_percent": Meaning(
        "Of the 1% that it takes most surely for {sought}, {score} really are."
    ),
    "precision_top_10_percent": Meaning(
        "Of the 10% that it takes most surely for {sought}, {score} really are."
    ),
    "rmse": Meaning("Its answers are off by about {score}, when large errors count extra."),
    "mae": Meaning("On average, an answer is {score} away from the true value."),
    "r2": Meaning(
        "It accounts for {score} of the differences between the true values, where 1 is all.", 0
    ),
    "spearman": Meaning(
        "The order of its answers agrees with the true order at {score}, where 1 is perfect.", 0
    ),
    "coverage": Meaning(
        "Each answer comes with a range that should hold the true value 9 times in 10, and {score} "
        "of the ranges do."
    ),
    "interval_width": Meaning("Such a range is typically {score} wide."),
    "hits_at_10": Meaning(
        "With ten suggestions for each node, it finds {score} of the hidden links."
    ),
    "precision_at_10": Meaning("{score} of its ten suggestions turn out to be hidden links."),
    "mrr": Meaning(
        "A hidden link scores 1 as the first suggestion, ½ as the second, and so on. The average "
        "is {score}."
    ),
    "ndcg_at_10": Meaning(
        "Its lists of ten score {score}, where 1 means that the right ones always come first."
    ),
    "recall_at_10": Meaning("A list of ten holds, on average, {score} of what really came next."),
    "hit_rate_at_10": Meaning("{score} of its lists of ten hold something that really came next."),
    "modularity": Meaning(
        "The share of links that stay inside a cluster, less what chance would give, is {score}.", 0
    ),
    "silhouette": Meaning(
        "The clusters stand apart by {score}, where 0 means that they run into each other, and 1 "
        "that they are wholly separate.",
        0,
    ),
    "nmi": Meaning("Clusters and labels share {score} of their information, where 1 is all."),
    "ami": Meaning(
        "Beyond what chance would give, clusters and labels share {score} of their information.", 0
    ),
    "ari": Meaning(
        "On which pairs of nodes belong together, clusters and labels agree at {score}, where 1 is "
        "always.",
        0,
    ),
    "homogeneity": Meaning("It scores {score} of 1 for having only one label in each cluster."),
    "completeness": Meaning("It scores {score} of 1 for keeping each label in one cluster."),
    "v_measure": Meaning("It scores {score} of 1 for homogeneity and completeness together."),
    "fowlkes_mallows": Meaning(
        "Pairs of nodes that share a cluster and pairs that share a label overlap at {score} of 1."
    ),
}

# By the titles that runs store.
BASELINE_MEANINGS = {
    "commonest class": "guesses: always the most common answer",
    "constant": "guesses: the same answer for all",
    "linear model on features": "weighs a node's own columns, without the links",
    "label propagation on links": "copies the answers of linked nodes",
    "its own past": "expects what happened to the same one before",
    "common neighbours": "counts the neighbours that two nodes share",
    "Adamic-Adar": "counts shared neighbours, the less linked ones more",
    "cosine of features": "links nodes whose columns are alike",
    "Adamic-Adar + cosine": "joins shared neighbours and alike columns",
    "popularity": "suggests the most popular to everyone",
    "recent popularity": "suggests what was popular lately",
    "what it had before": "suggests what each had most often",
}
