"""trustream inside other libraries."""
