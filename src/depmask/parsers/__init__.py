"""Dependency parsers behind one interface."""
