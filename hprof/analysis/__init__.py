"""Questions asked of a dump. Needs only the file, and never imports the engine."""
