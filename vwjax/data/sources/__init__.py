"""Where cases come from: a dataset, fresh requests on its worlds, or a generator."""
