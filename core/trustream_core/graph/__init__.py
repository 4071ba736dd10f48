"""Maps users' ids to rows, and keeps the links between them."""
