"""What was sampled: stacks, sites and live blocks, and which code is the user's own."""
