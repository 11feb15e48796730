"""Better models from the line: teaching photos, candidates, and their comparison with the live model."""
