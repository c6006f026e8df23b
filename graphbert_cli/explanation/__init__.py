"""Why a node got its answer: what can be taken away, and what a predictor then says."""
