"""Policies other than a model that is being trained."""
