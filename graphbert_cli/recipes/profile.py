"""What a recipe may adapt to."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The shape of the data and of the question. It holds no name and no label."""

    about_pairs: bool = False  # of nodes; otherwise the examples are single nodes
    supervised: bool = True
    one_class_each: bool = True
    effort: str = "standard"
    nodes: int
    links: int
    labelled: int  # the training examples of the first seed's split
    vector_width: int  # of a graph whose only column is a vector, else 0
    vector_is_sparse: bool = False
    has_text: bool = False
    has_own_lr: bool = False  # the user gave a learning rate
    has_own_shape: bool = False  # the user or an earlier run gave `layers` or `block`

    @property
    def published_graph(self) -> str:
        """For the papers' recipes alone, which are tuned for each benchmark.

        Shape tells the benchmarks apart, however they were read. Other graphs count as Cora.
        """
        shapes = {(3327, 3703): "citeseer", (3312, 3703): "citeseer", (19717, 500): "pubmed"}
        return shapes.get((self.nodes, self.vector_width), "cora")
