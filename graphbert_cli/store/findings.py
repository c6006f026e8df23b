"""What was found out about a whole model: what it relies on, and what its clusters are.

They are files in the run's folder, so that a report needs no model. A run may lack them, and then
`graphbert explain RUN` measures and stores them. Every name and text in them is the user's own.
"""

from dataclasses import asdict, dataclass
from typing import Literal, TypeVar

from graphbert_cli import progress
from graphbert_cli.store.files import read_record, write_json
from graphbert_cli.store.runs import Run

T = TypeVar("T")

RELIANCE_FILE, CLUSTERS_FILE = "reliance.json", "clusters.json"
InputKind = Literal["column", "links", "labels", "rows"]  # the last are those of a database's table


@dataclass(frozen=True, kw_only=True)
class Input:
    """One thing that a model reads, and how it scores without it."""

    name: str  # a column's name, or words such as "the links"
    kind: InputKind
    score: float  # in `Reliance.metric`, without it
    loss: float  # how much worse that is, whichever way the metric runs. Above 0, it is relied on
    margin: float  # the loss is known to ± this, at about 95%

    @property
    def is_clear(self) -> bool:
        """Whether the loss is more than chance would give."""
        return self.loss > self.margin


@dataclass(frozen=True, kw_only=True)
class Reliance:
    """How much worse the model answers without each thing that it reads.

    Losses do not add up: where two things tell the same, each matters little alone.
    """

    metric: str  # a key of `scores.METRIC_NAMES`
    score: float  # on the same examples, with nothing taken away
    examples: int  # how many were scored
    unit: str  # what they are, such as "validation nodes"
    method: str  # a sentence for people that says how things were taken away
    inputs: list[Input]  # the largest loss first
    unmeasured: list[str]  # the names of those for which there was no time


@dataclass(frozen=True, kw_only=True)
class Trait:
    """Something in which a cluster's nodes differ from the others."""

    column: str
    kind: Literal["word", "category", "number"]
    value: str | None  # the word or category
    inside: float  # the share of the cluster's nodes that have it, or a number's median among them
    outside: float  # likewise, of all other nodes
    text: str  # all that in a few words, such as "city = Oslo (80%, elsewhere 5%)"


@dataclass(frozen=True, kw_only=True)
class TypicalNode:
    id: str
    text: str | None  # the start of its text, if the graph has any


@dataclass(frozen=True, kw_only=True)
class ClusterDescription:
    cluster: int  # as in `predictions.csv`
    size: int
    share: float  # of all nodes
    links_inside: float | None  # the share of its nodes' links that stay in it, if they have any
    words: list[Trait]  # the most telling first
    columns: list[Trait]  # categories and numbers, likewise
    typical: list[TypicalNode]  # the nearest to its centre first
    label: str | None  # the most common one among its nodes, if they have labels
    label_share: float | None  # of its labelled nodes

    @property
    def in_brief(self) -> str:
        traits = (*self.words[:5], *self.columns[:2])
        return ", ".join(trait.text.rpartition(" (")[0] for trait in traits) or "nothing clearly"


def read_reliance(run: Run) -> Reliance | None:
    return _read(run, RELIANCE_FILE, Reliance)


def write_reliance(run: Run, reliance: Reliance) -> None:
    write_json(run.path / RELIANCE_FILE, asdict(reliance))


def read_clusters(run: Run) -> list[ClusterDescription] | None:
    """The largest first. An empty cluster is left out."""
    return _read(run, CLUSTERS_FILE, list[ClusterDescription])


def write_clusters(run: Run, clusters: list[ClusterDescription]) -> None:
    write_json(run.path / CLUSTERS_FILE, [asdict(cluster) for cluster in clusters])


def _read(run: Run, name: str, kind: type[T]) -> T | None:
    """A damaged file counts as missing, since it can be measured again."""
    try:
        return read_record(run.path / name, kind)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        progress.warn(f"{name} of the run {run.name} cannot be read ({error}), and is ignored.")
        return None
