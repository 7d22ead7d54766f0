"""Users' tables: CSV, TSV, JSON Lines and xlsx, read and written back; and TMX, read."""
