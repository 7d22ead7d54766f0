"""The web server: a page and LibreTranslate's API, over the public Python API alone."""
