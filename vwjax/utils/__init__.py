"""Helpers that know nothing of worlds or models: errors, files, settings and plug-ins."""
