"""Interest profiles: a graph of users and labels in, embeddings and label scores out."""
