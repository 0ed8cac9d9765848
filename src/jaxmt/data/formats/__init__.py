"""One reader for each file format. They yield text as the file has it; `data.sources` cleans it."""
