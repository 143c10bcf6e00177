"""What several commands share: their arguments and flags, and how they read and write."""
