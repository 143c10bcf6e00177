"""What a program asks of a dump: single objects, who holds them, and the graph and the tables as arrays."""
