"""Sessions, and what they are opened from."""
