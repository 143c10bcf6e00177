"""Who holds a kernel's memory, by the names that its user knows."""
