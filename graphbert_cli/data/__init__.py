"""The graph, its labels and examples, and how files and columns become them."""
