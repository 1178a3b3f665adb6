"""The parts that requests of several types are written with."""
