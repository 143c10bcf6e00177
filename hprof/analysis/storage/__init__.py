"""What lets the analysis scale: more cores, arrays in files, and arrays that are kept for later."""
