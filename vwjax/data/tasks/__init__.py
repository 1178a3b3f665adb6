"""Generators of cases, and the queries and solutions that cases hold."""
