"""Teaching models: the only home of torch."""
