"""Who keeps each object alive: the ownership tree, its paths as text, and how two such trees differ."""
