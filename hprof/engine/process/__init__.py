"""The process itself: who it is, what its children inherit, and its forks, signals and exit."""
