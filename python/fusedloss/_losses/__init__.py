"""The catalogue. Each class names its kernel, which holds the formula."""
