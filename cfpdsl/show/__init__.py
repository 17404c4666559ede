"""Views: diagrams, tables, plots and reports. Each module loads on first use."""
