"""The account of a folder: each process's life and end, the causes of deaths, and what to lead with."""
