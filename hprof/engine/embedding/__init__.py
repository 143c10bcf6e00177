"""`hprof.Heap`: the heaps that an embedder manages itself."""
