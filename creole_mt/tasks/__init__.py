"""Tasks besides plain translation."""
