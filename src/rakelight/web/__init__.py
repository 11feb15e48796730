"""The station's HTTP API and pages."""
