"""Scores of translations: BLEU and chrF, and the weighted F1 of sets."""
