"""Where memory accumulates, whether it still grows, and which of those places stand out."""
