"""The compiler of `fuse`: `tracing` runs a function on symbols, and `lowering` translates them."""
