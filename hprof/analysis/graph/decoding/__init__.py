"""Turns the tables `objects` and `edges` into arrays, in as little memory as they can have."""
