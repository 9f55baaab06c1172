"""The algorithms behind the ops, on records and arrays. Gradient rules use them too."""
