"""A dump's objects and references as arrays, and the algorithms on them."""
