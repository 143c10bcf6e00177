"""A dump as tables for SQL, which DuckDB reads from the arrays of the analysis."""
