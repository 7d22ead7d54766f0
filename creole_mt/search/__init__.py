"""Search over token ids, and over lines of text."""
