"""The small model that trains on a CPU, and the warm-up that stands in for its pretraining."""
