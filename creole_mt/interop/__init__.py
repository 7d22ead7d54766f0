"""Import and export: transformers, CTranslate2 and fairseq. `families/` describes each architecture."""
