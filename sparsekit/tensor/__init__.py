"""The tensor classes, whose methods only call ops."""
