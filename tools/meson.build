# Each tool sees only the public headers.
