"""Any model as one query, for SQLite, DuckDB or PostgreSQL."""
