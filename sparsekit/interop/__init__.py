"""Exchange with libraries that sparsekit does not depend on."""
