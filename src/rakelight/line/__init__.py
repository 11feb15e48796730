"""A running station: products, grading, the store, alarms and connectors."""
