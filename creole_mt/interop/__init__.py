"""Models of transformers, CTranslate2 and fairseq, in and out."""
