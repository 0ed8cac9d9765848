"""All that jaxmt knows about the formats of earlier releases.

Files are converted in memory when a folder is opened, so reading never writes. They are stored in
today's format when training or a study goes on there. Format 1 is 0.1.0's, and format 2 is 0.2.0's.
"""
