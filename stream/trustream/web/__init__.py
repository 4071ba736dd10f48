"""Look-ups over HTTP. Only the modules that need the extra `http` import it."""
