"""Gemini and OpenAI-compatible chat models behind one interface."""
