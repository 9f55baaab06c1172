"""The threads and memory that this process may use. Importing this loads nothing heavy."""
