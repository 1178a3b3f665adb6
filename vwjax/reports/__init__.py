"""Every HTML page and plot: training reports, evaluation reports, reviews and galleries."""
