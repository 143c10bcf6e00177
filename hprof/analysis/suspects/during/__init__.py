"""What the program was doing when it allocated a suspect's memory."""
