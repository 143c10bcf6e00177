"""What `%load_ext hprof` runs inside IPython. The analysis is in another process."""
