"""The parts of `explain`: what can be taken away from a graph, and what a model then says."""
