"""The tensor classes: thin, with methods that call ops."""
