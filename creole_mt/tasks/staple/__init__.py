"""Sets of accepted translations: scoring them, proposing candidates and selecting among those."""
