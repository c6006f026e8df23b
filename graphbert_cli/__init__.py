"""Learning on graphs with GRAPH-BERT."""
