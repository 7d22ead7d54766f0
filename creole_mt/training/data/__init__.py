"""From the text of a corpus to packed batches."""
