"""Tells a cache that fills once from a leak."""
