"""Snapshots that Python code asks for: their options, their targets, and the jobs that write them."""
