"""Reading users' tables into typed columns."""
