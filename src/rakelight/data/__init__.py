"""Tables, splits by part and rendered samples."""
