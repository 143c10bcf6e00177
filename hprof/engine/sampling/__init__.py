"""What is recorded while the program runs: allocations, stacks, and the flight recorder."""
