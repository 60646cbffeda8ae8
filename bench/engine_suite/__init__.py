"""Whole models in a serving engine. bench/serve.py drives it."""
