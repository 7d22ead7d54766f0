"""Plumbing that every layer shares: lines of text, language codes and safe writing."""
