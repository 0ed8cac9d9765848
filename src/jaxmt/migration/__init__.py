"""All that jaxmt knows about the formats of earlier releases.

Format 1 is that of 0.1.0, and format 2 that of 0.2.0. Files are converted in memory when a folder
is opened, so reading never writes. They are stored in today's format when training or a study
resumes there.
"""
