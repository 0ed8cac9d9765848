"""One reader for each format. They give text as it is in the file; `data.sources` cleans it."""
