"""Images, sub-pixel edges, preprocessing, the model manifest, results and errors."""
