"""Questions asked of a dump. It needs only the files, and never imports the engine.

Imports go down this list only: queries, account, suspects, owners, rss, allocations, graph.
"""
