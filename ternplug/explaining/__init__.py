"""A model in the terms of its user's columns: tables, reasons, plots and the model card."""
