"""Writes the manual's tables of results from the result files: make docs.

In a page, a line such as `<!-- table: demo -->` stands above each table. The function of that name
returns the table's rows, and each row maps the headings to its cells.
"""
