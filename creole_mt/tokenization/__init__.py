"""SentencePiece vocabularies: building one, slicing it for a model, and applying it."""
