"""Taxi1500 (Ma et al. 2023): telling a verse's topic, in any language with a Bible."""
