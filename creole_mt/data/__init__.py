"""From public data sets and users' files to a corpus folder."""
