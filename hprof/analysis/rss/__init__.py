"""Where the process's resident memory is."""
