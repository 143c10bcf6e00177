"""Names the line that stores into a suspect's holder."""
