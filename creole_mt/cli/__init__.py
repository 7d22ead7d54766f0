"""The command line: parsing and wiring. Commands import what they need when they run."""
