"""Reverse-mode gradients: the tape, `primitive`, and a rule for each op."""
